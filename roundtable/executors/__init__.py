"""Where model calls, set-up and tests run: on this machine, or on a Ray cluster."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, cast

from roundtable.config.cluster import Cluster
from roundtable.config.schema import Tooling
from roundtable.core.secrets import Redactor

if TYPE_CHECKING:  # only for the signatures, so that importing this package stays cheap
    from roundtable.checks.shell import CommandResult, Shell
    from roundtable.checks.suite import SuiteRun
    from roundtable.providers.stream import Outcome, Stream
    from roundtable.providers.turn import Turn


class Executor(Protocol):
    """The functions of an executor's module.

    Every commit that they take or return is in the caller's repository.
    """

    def answer(self, turn: "Turn", stream: "Stream", outcome: "Outcome", redact: Redactor) -> None:
        """Make one model call.

        `stream` and `outcome` are filled as far as the call got, even if it raises `ProviderError` or
        `NodeLost`.
        """

    def set_up(self, tooling: Tooling, shell: "Shell", copies: list[str], base: str) -> tuple[str, list[str]]:
        """Recreate the shell's workspace at `base`, copy in `copies`, and run the set-up command.

        Return a commit of the files as set-up left them, and any warnings.
        """

    def test(
        self, tooling: Tooling, shell: "Shell", commit: str, since: str, only: Sequence[str]
    ) -> "SuiteRun":
        """Run the tests at `commit`. `since` is the commit before the change that is being tested.

        `only` is as for `run_suite`.
        """

    def run(self, tooling: Tooling, shell: "Shell", commit: str, since: str, command: str) -> "CommandResult":
        """Run a shell command, such as an experiment, as `test` runs the tests."""


def executor_for(cluster: Cluster | None) -> Executor:
    """Import and return the Ray executor, or the local one if `cluster` is None."""
    return cast(Executor, importlib.import_module(f"{__name__}.{'ray.coordinator' if cluster else 'local'}"))
