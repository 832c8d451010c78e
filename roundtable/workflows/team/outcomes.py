"""The outcomes of a task's steps."""

from typing import Literal

from roundtable.core.errors import RoundtableError
from roundtable.core.text import one_line
from roundtable.journal.journal import StepResult


class StepOutcome(StepResult):
    """The result of proposing, reviewing or landing.

    If it has a `fault`, the patch goes back to its author.
    """

    fault: Literal["review", "conflict", "tests"] | None = None
    text: str = ""

    @property
    def cap(self) -> str:
        """The key under `budget` that limits how often a patch is sent back for this kind of fault."""
        return "max_fix_rounds" if self.fault == "tests" else "max_rounds"

    @property
    def headline(self) -> str:
        return one_line(f"back to its author: {self.text}" if self.fault else self.text, 200)


class Submission(StepOutcome):
    """The outcome of proposing, with the proposal and the revision that it made."""

    proposal_id: str = ""
    revision: int = 0
    answers: int = 0  # how many answers from humans its author had read


class NeedsHumanApproval(RoundtableError):
    """A task cannot go on until a human has answered a request for approval."""

    def __init__(self, approval_id: str, subject: str) -> None:
        super().__init__(f"it waits for a human ({one_line(subject, 200)}): roundtable approve {approval_id}")
        self.approval_id = approval_id
