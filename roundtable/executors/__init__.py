"""Where the heavy jobs run: on this machine, or on a Ray cluster. A backend is imported only on use."""

import importlib
from typing import TYPE_CHECKING, Protocol, cast

from roundtable.config.cluster import Cluster
from roundtable.config.schema import Tooling
from roundtable.core.secrets import Redactor

if TYPE_CHECKING:  # they name a `Cluster`, and so import this package
    from roundtable.checks.shell import CommandResult, Shell
    from roundtable.checks.suite import SuiteRun
    from roundtable.providers.stream import Outcome, Stream
    from roundtable.providers.turn import Turn


class Executor(Protocol):
    """Each backend is a module with these functions. Commits, in and out, are in the caller's repository."""

    def answer(self, turn: "Turn", stream: "Stream", outcome: "Outcome", redact: Redactor) -> None:
        """Fill `stream` and `outcome`, even on the way to a `ProviderError`, or to `NodeLost`."""

    def set_up(self, tooling: Tooling, shell: "Shell", copies: list[str], base: str) -> tuple[str, list[str]]:
        """Make the shell's workspace anew. Returns the base with whatever set-up changed, and warnings."""

    def test(self, tooling: Tooling, shell: "Shell", commit: str, since: str) -> "SuiteRun":
        """`since` is the commit from which the code under test has been changed."""

    def run(self, command: str, shell: "Shell", commit: str, since: str, timeout_s: float) -> "CommandResult":
        """Any other command that runs the project's code."""


def executor_for(cluster: Cluster | None) -> Executor:
    return cast(Executor, importlib.import_module(f"{__name__}.{'ray.coordinator' if cluster else 'local'}"))
