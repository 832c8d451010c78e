"""What the user finds afterwards: a report and a pull request's text. Both are functions of the store."""

import json
import shlex
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path

from roundtable.core.files import write_atomically
from roundtable.core.text import listing, one_line
from roundtable.journal.budget import Spend, bill, spend, spend_by_seat
from roundtable.journal.records import Run, attempts_at
from roundtable.landing.records import APPROVING, Proposal, find_proposal, latest
from roundtable.reports.templates import REPORTS
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.store.rows import Record, matching
from roundtable.table import tasks
from roundtable.workflows.team import assignments
from roundtable.workflows.team.assignments import Assignment


@dataclass
class Item:
    """What became of one task."""

    task: Record
    proposal: Proposal | None  # its latest
    why_not: str = ""  # empty if it has landed
    commit: str | None = None
    approved_by: list[str] = field(default_factory=list)
    tests: str = ""
    notes: list[str] = field(default_factory=list)  # what someone who merges it should know


@dataclass(frozen=True)
class TeamReport:
    run: Run
    folder: ProjectFolder
    landed: list[Item]
    left: list[Item]
    base_branch: str
    spent: Spend
    by_seat: dict[str, Spend]
    waiting: list[str]  # approvals' ids

    @property
    def outcome(self) -> str:
        if self.run.status == "halted":
            return "at a usage limit" if self.run.halted_by == "usage_limit" else "out of budget"
        if self.run.status == "failed" and self.run.facts.get("blocked"):
            return "blocked"
        if self.run.status == "succeeded" and any(item.task["status"] != "cancelled" for item in self.left):
            return "reopened"  # by a rollback
        return {"succeeded": "done", "running": "active"}.get(self.run.status, self.run.status)

    @property
    def branch(self) -> str | None:
        return self.run.facts.get("branch") if any(item.commit for item in self.landed) else None

    @property
    def title(self) -> str:
        return one_line(self.run.facts["goal"].strip().partition("\n")[0], 72) or f"Run {self.run.id}"

    @property
    def bill(self) -> str:
        return bill(self.run, self.spent)

    @property
    def pull_request(self) -> Path:
        return self.folder.report(self.run.id).with_name("pull-request.md")

    @property
    def to_open_a_pull_request(self) -> list[str]:
        if not self.branch:
            return []
        base = ["--base", self.base_branch] if self.base_branch else []
        text = ["--title", self.title, "--body-file", str(self.pull_request)]
        return [
            shlex.join(["git", "push", "-u", "origin", self.branch]),
            shlex.join(["gh", "pr", "create", "--head", self.branch, *base, *text]),
        ]

    @property
    def to_go_on(self) -> list[str]:
        if self.outcome in ("done", "active"):
            return []
        cap = self.run.halted_by
        why = f"   # after raising budget.{cap}" if cap not in (None, "usage_limit") else ""
        approving = [f"roundtable approve {approval_id}" for approval_id in self.waiting]
        return [*approving, f"roundtable run --resume --run {shlex.quote(self.run.id)}{why}"]

    def text(self, template: str = "team.md") -> str:
        return REPORTS.text(template, morning=self, run=self.run)

    def summary(self) -> Record:
        """In the shape of a pipeline's."""
        report, run = self.folder.report(self.run.id), self.run
        return {
            "run_id": run.id,
            "kind": "table",
            "status": "active" if run.status == "running" else run.status,
            "outcome": self.outcome,
            "goal": run.facts["goal"],
            "branch": self.branch,
            "workspace": None,
            "report": report if report.exists() else None,
            "pull_request": self.pull_request if self.branch and self.pull_request.exists() else None,
            "calls": self.spent.calls,
            "halted_by": run.halted_by,
            "tokens": self.spent.tokens,
            "cost_usd": self.spent.known_cost_usd,
            "cost_partly_unknown": self.spent.unpriced_calls > 0,
            "problems": run.facts.get("problems", []),
            "tasks": [
                {key: item.task[key] for key in ("id", "title", "status")}
                | {"commit": item.commit, "problem": item.why_not or None}
                for item in self.landed + self.left
            ],
            "next": self.to_open_a_pull_request + self.to_go_on,
        }


def load(folder: ProjectFolder, reader: Reader, run: Run) -> TeamReport:
    with reader.snapshot() as db:
        work = assignments.of_a_run(db, run.id)
        order = [row[0] for row in db.execute("SELECT task_id FROM transactions ORDER BY number")]
        items = [_item(db, run, each) for each in work]
        landed = [item for item in items if not item.why_not]
        landed.sort(key=lambda item: order.index(item.task["id"]) if item.task["id"] in order else len(order))
        starts = [each.result for each in attempts_at(db, run.id, "start") if each.result]
        asked = matching(db, "approvals", {"status": "requested"})
        return TeamReport(
            run,
            folder,
            landed,
            [item for item in items if item.why_not],
            starts[0]["base_branch"] if starts else "",
            spend(db, run.id),
            spend_by_seat(db, run.id),
            [each["id"] for each in asked if each["task_id"] in {item.task["id"] for item in items}],
        )


def write(folder: ProjectFolder, reader: Reader, run: Run) -> None:
    morning = load(folder, reader, run)
    for_a_branch = {morning.pull_request: morning.text("pull_request.md")} if morning.branch else {}
    write_atomically({folder.report(run.id): morning.text(), **for_a_branch})
    if not morning.branch:  # all that it described has been rolled back
        morning.pull_request.unlink(missing_ok=True)


def _item(db: sqlite3.Connection, run: Run, assignment: Assignment) -> Item:
    task, proposals = assignment.task, matching(db, "proposals", {"task_id": assignment.id})
    chosen = [each for each in proposals if each["status"] == "applied"] or proposals
    item = Item(task, find_proposal(db, chosen[-1]["id"]) if chosen else None)
    if task["status"] != "done":
        is_undone = task["status"] == "open" and item.proposal and item.proposal.status == "rolled_back"
        item.why_not = "it was rolled back" if is_undone else _why_not(db, run, assignment)
    if not item.proposal or item.proposal.status != "applied":
        return item
    votes = latest(db, "votes", item.proposal)
    item.approved_by = [vote["agent_id"] for vote in votes if vote["vote"] in APPROVING]
    landing = matching(db, "transactions", {"proposal_id": item.proposal.id})[0]
    item.commit, item.notes = landing["commit_id"], json.loads(landing["notes"])
    item.notes += [
        f"{vote['agent_id']} ({vote['vote'].replace('_', ' ')}): {vote['reason_md']}"
        for vote in votes
        if vote["vote"] not in ("approve", "abstain")
    ]
    for test_run in matching(db, "test_runs", {"id": landing["test_run_id"] or ""}):
        result = json.loads(test_run["result"])
        item.tests = result["counts"]
        changes = {"vanished": "are gone", "newly_skipped": "are now skipped", "flaky": "are flaky"}
        item.notes += [
            f"tests that {how}: {listing(result[key], 10)}" for key, how in changes.items() if result[key]
        ]
    return item


def _why_not(db: sqlite3.Connection, run: Run, assignment: Assignment) -> str:
    task = assignment.task
    if task["status"] == "cancelled":
        return "it was cancelled"
    if task["status"] == "blocked":
        retrying = "it was blocked, and the run has not yet come to its next try"
        return "it was marked as blocked" if assignment.problem is None else assignment.problem or retrying
    if task["waiting_for"]:
        titles = (f"“{one_line(tasks.named(db, each)['title'], 100)}”" for each in task["waiting_for"])
        return f"it depends on {listing(titles)}, which has not landed"
    if run.facts.get("blocked") and (outsiders := assignments.outsiders_of(db, assignment, ())):
        return outsiders
    stage = {"open": "it has not been begun", "in_review": "it is in review"}
    cause = f"; the run reached {run.halted_by}" if run.halted_by else ""
    return stage.get(task["status"], "it is unfinished") + cause
