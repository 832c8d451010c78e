"""The summary of a pipeline run."""

import sqlite3
from pathlib import Path
from typing import ClassVar

from roundtable.checks.attention import Attention
from roundtable.checks.evidence import Evidence
from roundtable.journal.pull_requests import PullRequestLink, pull_request_of
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.acceptance.records import ReportedTest
from roundtable.workflows.attempts.comparison import Author, Comparison, compare, steps_to_compare
from roundtable.workflows.base.summary import RunSummary
from roundtable.workflows.pipeline.facts import Facts


class PipelineSummary(RunSummary):
    """A pipeline's summary. Its `workspace` is set for as long as that folder exists."""

    omitted_keys: ClassVar[set[str]] = {"kind"}

    evidence: Evidence | None  # None if no code was written, or the run is from an older release
    attention: list[Attention]
    attempts: list[Author]  # empty unless the run has had attempts or an escalation
    acceptance_tests: list[ReportedTest]  # empty unless the run has a test writer
    untested_requirements: list[int]  # those with no acceptance test, in that case
    pull_request: Path | None  # the file that holds a pull request's text
    pr: PullRequestLink | None  # set once it has been opened


def comparison_of(db: sqlite3.Connection, run: Run) -> Comparison:
    """Return the models that worked on the change, if the run has had attempts or an escalation."""
    problem = {"succeeded": "", "failed": "; ".join(run.facts.get("problems", []))}.get(run.status)
    return compare(steps_to_compare(db, run.id), problem, run.facts.get("branch"))


def summarize(db: sqlite3.Connection, folder: ProjectFolder, run: Run) -> PipelineSummary:
    facts, pull_request = Facts.model_validate(run.facts), folder.pull_request(run.id)
    return PipelineSummary.of(
        db,
        folder,
        run,
        workspace=facts.workspace.path if facts.workspace.path.exists() else None,
        evidence=facts.evidence,
        attention=facts.attention,
        attempts=comparison_of(db, run).authors,
        acceptance_tests=facts.acceptance.reported if facts.acceptance else [],
        untested_requirements=facts.acceptance.untested if facts.acceptance else [],
        pull_request=pull_request if pull_request.exists() else None,
        pr=pull_request_of(db, run.id),
    )
