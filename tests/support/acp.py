"""Seating the agent of `acp_agent`, and the replies by which its model calls tools."""

import os
import sys
from pathlib import Path

from tests.support.model import Reply

PYTHON, SOURCE = os.path.realpath(sys.executable), Path(__file__).with_name("acp_agent.py").read_text()


def acp_provider(model, *habits, python=PYTHON):
    """Return a provider for the agent. Its source is in the command, so a sandbox or a node has it too."""
    command = [python, "-IS", "-c", SOURCE, model.address, *habits]
    return {"type": "acp", "command": command, "env": {"MODEL_BASE_URL": model.address}}


def reads(path):
    return Reply(tool=("read", {"path": str(path)}))


def writes(path, text):
    return Reply(tool=("write", {"path": str(path), "text": text}))


def runs(command, **more):
    return Reply(tool=("shell", {"command": command, **more}))


def calls_table(tool, **arguments):
    return Reply(tool=(f"table__{tool}", arguments))
