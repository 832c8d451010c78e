"""The stored results of attempts and of escalation. Their fields and step names are part of the format."""

from pydantic import BaseModel

from roundtable.checks.verdict import TestVerdict
from roundtable.core.text import one_line
from roundtable.journal.journal import StepResult
from roundtable.workspace.branch import ChangedFile

# Each attempt's own steps are under `attempt-N/`.
RESULTS_STEP, CHOICE_STEP, SWITCH_STEP = "attempts/results", "attempts/choice", "attempts/next"
HANDOVER_STEP = "escalate-{}"


class Candidate(BaseModel):
    """What one attempt made."""

    number: int = 0  # from 1, in the order of the configuration
    provider: str = ""
    model: str = ""
    problem: str = ""  # why it is not a survivor; empty if it is one
    base: str = ""  # the commit that it started from
    commit: str | None = None  # None if the model gave no usable answer
    summary: str = ""  # in its author's words
    files: list[ChangedFile] = []
    left_out: dict[str, str] = {}  # as in `Outcome`
    tests: TestVerdict | None = None
    has_secret: bool = False
    ref: str | None = None
    failed_tests: dict[int, list[str]] = {}  # other attempts' new tests, by the number of their attempt

    @property
    def lines(self) -> int:
        return sum((file.added or 0) + (file.removed or 0) for file in self.files)


class Results(StepResult):
    """The attempts, once all have ended."""

    candidates: list[Candidate]

    @property
    def headline(self) -> str:
        return f"{sum(not each.problem for each in self.candidates)} of {len(self.candidates)} pass"


class Choice(StepResult):
    """The attempts from the best to the worst, and why the first is the best."""

    candidates: list[Candidate]
    reason: str

    @property
    def best(self) -> Candidate:
        return self.candidates[0]

    @property
    def headline(self) -> str:
        return f"attempt {self.best.number}: {self.reason}"


class Switch(StepResult):
    """The move to another attempt, after the validator has refused one."""

    number: int
    problem: str  # of the one that it replaces

    @property
    def headline(self) -> str:
        return f"attempt {self.number}, since {self.problem}"


class Handover(StepResult):
    """The move to the next model under `escalate`."""

    provider: str
    model: str
    part: int = 0  # of a pipeline
    round: int  # the first that the next model works on
    problem: str  # why the model before it has failed
    ref: str | None  # the last change of that model
    files: list[ChangedFile]
    base: str = ""  # the commit that this change started from

    @property
    def headline(self) -> str:
        return f"{name_of(self.provider, self.model)} takes over: {one_line(self.problem, 200)}"


def name_of(provider: str, model: str) -> str:
    return f"{provider} ({model})" if model else provider
