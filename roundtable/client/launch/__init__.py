"""Turning what the user asked for into a run that is ready to start, with one module for each kind.

These modules check and decide, and start nothing. `client.follower` starts what they return.
"""

from dataclasses import dataclass

from roundtable.store.writer import Command
from roundtable.workflows.base.spec import RunSpec


@dataclass(frozen=True)
class Launch:
    """A new or resumed run that has passed its preflight."""

    spec: RunSpec
    opening: Command | None = None  # the write that creates or reopens the run, unless its runner makes it
    follow_up: Command | None = None  # what the user tells an earlier run, which is stored before all else
