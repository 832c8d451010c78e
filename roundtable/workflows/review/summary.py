"""The summary of a review."""

import sqlite3
from typing import Self

from pydantic import BaseModel

from roundtable.checks.attention import Attention
from roundtable.checks.findings import CheckedFinding, Status
from roundtable.checks.model_tests import ModelTest
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.base.summary import RunSummary
from roundtable.workflows.review.facts import Facts, Reviewer


class FindingSummary(BaseModel):
    """A finding, as `--json` prints it."""

    severity: str
    path: str
    line: int
    text: str
    agents: list[str]
    status: Status
    test: ModelTest | None
    reason: str  # for the status
    output: str  # of the test
    fails_on_base: bool | None
    other_texts: list[str]

    @classmethod
    def of(cls, finding: CheckedFinding) -> Self:
        output = finding.check.output if finding.check else ""
        return cls.model_validate(finding.model_dump() | {"reason": finding.reason, "output": output})


class ReviewSummary(RunSummary):
    findings: list[FindingSummary]
    reviewers: list[Reviewer]
    attention: list[Attention]
    head: str
    base: str
    pr: dict[str, int | str] | None  # the number and address of the pull request, if it is of one


def summarize(db: sqlite3.Connection, folder: ProjectFolder, run: Run) -> ReviewSummary:
    facts = Facts.model_validate(run.facts)
    pull = facts.choices.change.pull
    return ReviewSummary.of(
        db,
        folder,
        run,
        findings=list(map(FindingSummary.of, facts.findings)),
        reviewers=facts.reviewers,
        attention=facts.attention,
        head=facts.choices.change.head,
        base=facts.choices.change.base,
        pr=pull and pull.model_dump(include={"number", "url"}),
    )
