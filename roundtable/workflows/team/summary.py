"""The summary of a team's run."""

import sqlite3
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from roundtable.checks.attention import Attention
from roundtable.checks.evidence import Evidence
from roundtable.journal.pull_requests import PullRequestLink, pull_request_of
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.acceptance.records import ReportedTest
from roundtable.workflows.attempts.comparison import Author
from roundtable.workflows.base.summary import RunSummary
from roundtable.workflows.review.summary import FindingSummary
from roundtable.workflows.team.results import TaskResult, team_result


class TaskFinding(FindingSummary):
    revision: int  # of the task's patch


class TaskSummary(BaseModel):
    """One task in a team's summary."""

    id: str
    title: str
    status: str
    commit: str | None
    problem: str | None  # why it has not landed
    findings: list[TaskFinding]
    evidence: Evidence | None  # None unless a patch has landed
    tested_tree: str | None  # git's id of the tree on which the tests let it land
    batch: list[str]  # the ids of the tasks that were tested together in that tree; empty if it was alone
    attention: list[Attention]
    attempts: list[Author]  # empty unless the task has had attempts or an escalation
    acceptance_tests: list[ReportedTest]  # empty unless it has had a test writer


class TeamSummary(RunSummary):
    """A team's summary. Its `kind` is "table", which the public JSON output uses for teams too."""

    outcome: str
    goal: str
    additions: list[str]  # to the goal, from `roundtable continue TEXT`
    plan: dict[str, Any] | None  # the one that waits for the user
    evidence: Evidence | None  # the weakest of the tasks'
    attention: list[Attention]
    attempts: list[Author]  # those of every task
    acceptance_tests: list[ReportedTest]  # those of every task
    untested_requirements: list[int]  # those with no acceptance test, if the team has a test writer
    pull_request: Path | None  # the file that holds a pull request's text
    pr: PullRequestLink | None  # set once it has been opened
    tasks: list[TaskSummary]  # those that landed come first
    next: list[str]  # the commands that the user may want to run next


def _findings(task: TaskResult) -> list[TaskFinding]:
    return [
        TaskFinding(**dict(FindingSummary.of(finding)), revision=each.revision)
        for each in task.findings
        for finding in each.findings
    ]


def summarize(db: sqlite3.Connection, folder: ProjectFolder, run: Run) -> TeamSummary:
    result = team_result(db, folder, run)
    has_pull_request = result.branch and result.pull_request_file.exists()
    return TeamSummary.of(
        db,
        folder,
        run,
        kind="table",
        branch=result.branch,
        outcome=result.outcome,
        goal=result.goal,
        additions=result.additions,
        plan=result.draft.as_json() if result.draft else None,
        evidence=result.evidence,
        attention=result.attention,
        attempts=[author for task in result.tasks for author in task.comparison.authors],
        acceptance_tests=result.acceptance.reported if result.acceptance else [],
        untested_requirements=result.acceptance.untested if result.acceptance else [],
        pull_request=result.pull_request_file if has_pull_request else None,
        pr=pull_request_of(db, run.id),
        tasks=[
            TaskSummary(
                id=task.id,
                title=task.title,
                status=task.status,
                commit=task.commit,
                problem=task.problem or None,
                findings=_findings(task),
                evidence=task.evidence,
                tested_tree=task.tested_tree,
                batch=task.batch,
                attention=task.attention,
                attempts=task.comparison.authors,
                acceptance_tests=task.acceptance.reported if task.acceptance else [],
            )
            for task in result.tasks
        ],
        next=result.next_commands,
    )
