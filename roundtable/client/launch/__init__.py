"""Turning what the user asked for into a run that is ready to start, with one module for each kind.

These modules check and decide, and start nothing. `client.follower` starts what they return.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from roundtable.store.writer import Command
from roundtable.workflows.base.spec import RunSpec


@dataclass(frozen=True)
class Launch:
    """A new or resumed run that has passed its preflight."""

    spec: RunSpec
    opening: Command | None = None  # the write that creates or reopens the run, unless its runner makes it
    follow_up: Command | None = None  # what the user tells an earlier run, which is stored before all else


@dataclass(frozen=True)
class RunChanges:
    """The flags that a pipeline or a team takes at any start, whether the first or a later one."""

    max_calls: int | None = None
    max_cost_usd: float | None = None
    allow_test_changes: Sequence[str] = ()
    trust: bool = False

    @property
    def caps(self) -> dict[str, float]:
        """The caps that are given, by their keys in `budget`."""
        caps = {"max_calls": self.max_calls, "max_cost_usd": self.max_cost_usd}
        return {key: value for key, value in caps.items() if value is not None}
