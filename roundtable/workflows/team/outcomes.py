"""The outcomes of a task's steps."""

from typing import Literal

from roundtable.checks.acceptance import Acceptance
from roundtable.checks.attention import Attention
from roundtable.checks.verdict import TestVerdict
from roundtable.core.errors import Refused, RoundtableError
from roundtable.core.text import clip, one_line
from roundtable.journal.journal import StepResult

MAX_OUTPUT_CHARS = 8000
NO_CHANGE = "No change: the files were left as they were."


class StepOutcome(StepResult):
    """The result of proposing, reviewing or landing.

    If it has a `fault`, the patch goes back to its author.
    """

    fault: Literal["review", "conflict", "tests", "left_out"] | None = None
    text: str = ""
    tests: TestVerdict | None = None  # of a test run, or of the changed tests that send the patch back
    needs_review: bool = False  # the reviewers have not seen all of those changed tests
    attention: list[Attention] = []  # what needs a look if the task ends here
    failed_acceptance: list[str] = []  # the paths of the acceptance tests that send the patch back

    @property
    def has_open_dispute(self) -> bool:
        """Whether the user must decide on an acceptance test before the task can go on."""
        return bool(self.failed_acceptance) and any(item.code == "question" for item in self.attention)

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
    may_be_done: bool = False  # there is no patch, and another task that has landed may have done the work


class NeedsHumanApproval(RoundtableError):
    """A task cannot go on until a human has answered a request for approval."""

    def __init__(self, approval_id: str, subject: str) -> None:
        super().__init__(f"it waits for a human ({one_line(subject, 200)}): roundtable approve {approval_id}")
        self.approval_id = approval_id


def unaccepted(acceptance: Acceptance, tests: TestVerdict) -> StepOutcome | None:
    """Return the outcome that sends a patch back for its changed tests, or None if all are accepted."""
    if not (problem := acceptance.problem(tests.changed)):
        return None
    return StepOutcome(
        fault="tests",
        text=f"The {problem}. Put those tests and their settings back as they were, and fix the code.",
        tests=tests,
        attention=[*acceptance.attention(tests.changed), *tests.attention],
    )


def failing(tests: TestVerdict) -> StepOutcome | None:
    """Return the outcome that sends a patch back with its failing tests, or None if they did not fail."""
    if tests.passed:
        return None
    text = f"With the patch, {tests.problem}.\n\n{clip(tests.output, MAX_OUTPUT_CHARS)}".strip()
    return StepOutcome(fault="tests", text=text, attention=tests.attention)


def failed_set_up(refusal: Refused) -> StepOutcome | None:
    """Return the outcome that sends a patch back for breaking set-up, or None for any other refusal.

    A change to a lock file, for example, can break set-up.
    """
    is_of_set_up = refusal.code == "set_up_failed"
    return StepOutcome(fault="tests", text=f"With the patch, {refusal}") if is_of_set_up else None
