"""Preventing a debate inside a debate.

A debater's process carries an environment variable as a mark, which every process that it starts inherits.
"""

import os
from collections.abc import Mapping

from roundtable_supervisor import procfs

MARK = "ROUNDTABLE_DEBATE"
REFUSAL = "nested roundtables are not allowed: you are a speaker in a debate, so answer in your own turn"


def is_inside_a_debate(env: Mapping[str, str]) -> bool:
    return MARK in env or process_is_marked(os.getpid())


def process_is_marked(pid: int | None) -> bool:
    """Return whether a process or one of its ancestors is a debater.

    Ancestors count because some CLIs start their MCP servers with an empty environment.
    """
    return any(procfs.was_started_with(each, MARK) for each in procfs.ancestry(pid or 0))


def connection_is_marked(client_port: int) -> bool:
    """Return whether the loopback TCP connection from this port belongs to a debater."""
    marked = list(filter(process_is_marked, procfs.processes()))
    return bool(marked and procfs.port_holders(client_port, marked, listening=False))
