"""The stored results of the pipeline's steps that call no model."""

from roundtable.checks.suite import SuiteRun
from roundtable.journal.journal import StepResult


class Commit(StepResult):
    """A commit that a step made or chose."""

    id: str
    warnings: list[str] = []
    note: str = ""

    @property
    def headline(self) -> str:
        return self.note or self.id[:10]


class Start(Commit):
    """The commit that the run starts from."""

    settings: dict[str, str]  # the keys of `project` that chose it, which a resume may not change
    # The commands to use where the user gave none. The default is that of releases that detected nothing.
    detected: dict[str, str | None] = {"test_command": "python -m pytest -q"}


class PartStart(Commit):
    """Where one part of the run starts. Its change is judged against `id`.

    The three commits differ only after a part whose change was not accepted.
    """

    part: int
    parent: str  # of the part's commit
    files: str  # what the engineer starts from
    rebases: str = ""  # the change that is made again here, as the user has since committed on the branch

    @property
    def headline(self) -> str:
        what = "the same change" if self.rebases else f"requirement {self.part}"
        return f"{what}, on {self.parent[:10]}"


class Delivery(Commit):
    """A commit for the run's branch."""

    part: int = 0


class Change(Delivery):
    """The engineer's change, as one commit."""

    work: str  # the same change, on top of what set-up changed
    follows_refused_tests: bool = False  # the change that it replaces had changed tests that were refused
    is_rebased: bool = False  # it is the change before it, on top of the user's commits


class Baseline(SuiteRun):
    """The test run on the start."""

    settings: str = ""  # a fingerprint of the settings that it ran under; empty if an earlier release ran it
