"""What a review has found out. The store keeps it, and the report shows it."""

from pydantic import BaseModel

from roundtable.checks.attention import Attention
from roundtable.checks.findings import CheckedFinding, Status
from roundtable.workflows.review.spec import FailOn, ReviewChoices
from roundtable.workspace.workspace import Workspace


class Reviewer(BaseModel):
    """One reviewer, and whether it has read the whole change."""

    name: str
    provider: str
    model: str
    problem: str = ""  # why it has not


class Facts(BaseModel):
    """The `facts` of a review's row in the store. The names of its fields are part of the store's format."""

    goal: str  # the run's title in lists
    choices: ReviewChoices
    caps_by_flag: dict[str, float] = {}
    workspace: Workspace  # without its environment
    reviewers: list[Reviewer]
    size: str = ""  # such as "3 files, +10 -4"
    test_command: str = ""
    findings: list[CheckedFinding] = []  # in the order in which they are shown
    attention: list[Attention] = []  # the files that the reviewers were not shown
    warnings: list[str] = []
    problems: list[str] = []  # why it did not finish

    def with_status(self, status: Status) -> list[CheckedFinding]:
        return [finding for finding in self.findings if finding.status == status]

    @property
    def fails(self) -> bool:
        return self.fails_on(self.choices.fail_on)

    def fails_on(self, fail_on: FailOn) -> bool:
        """Return whether the findings call for exit status 1. A refuted one never does."""
        counted = {"confirmed": ["confirmed"], "any": ["confirmed", "unverified"], "never": []}
        return any(finding.status in counted[fail_on] for finding in self.findings)
