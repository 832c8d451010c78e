"""Preventing a debate inside a debate.

A debater's process carries an environment variable as a mark, which every process that it starts inherits.
"""

import os
from collections.abc import Mapping

from roundtable_supervisor import processes

MARK = "ROUNDTABLE_DEBATE"
REFUSAL = "nested roundtables are not allowed: you are a speaker in a debate, so answer in your own turn"


def is_inside_a_debate(env: Mapping[str, str]) -> bool:
    """Return whether this process is a debater's. Some CLIs give their MCP servers an empty environment."""
    return MARK in env or processes.is_marked(os.getpid(), MARK)
