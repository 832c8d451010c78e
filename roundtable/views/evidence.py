"""The evidence for and against the patches of a table run's tasks."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from roundtable.core.text import keep_end
from roundtable.journal.records import Run
from roundtable.landing.gates import GATE_NAMES
from roundtable.landing.records import patch_of
from roundtable.store.events import PatchRefused, events_of
from roundtable.store.rows import select_rows
from roundtable.views.gates import unused_gates
from roundtable.views.store import Store
from roundtable.workflows.team.results import TaskResult, TeamResult, task_result

_OUTPUT_CHARS = 4000  # of each test run, since a long run has hundreds


@dataclass(frozen=True)
class Evidence:
    """One entry in a patch's history, such as a vote, a test run or a landing."""

    at: float
    revision: int
    kind: Literal["patch", "vote", "scan", "security review", "approval", "tests", "landing"]
    agent: str | None  # None is Roundtable itself, or a human
    status: str
    text: str = ""
    output: str = ""


@dataclass(frozen=True)
class TaskEvidence:
    """A task with everything that was done to its patches."""

    task: TaskResult
    history: list[Evidence]  # of all its proposals, oldest first
    gates: dict[str, bool]  # of a task that has landed: True if passed, False if not needed
    patch: str  # the diff of `task.proposal`, or "" if the task has no proposal


def task_evidence(store: Store, result: TeamResult) -> list[TaskEvidence]:
    """Return the evidence for each task of a run, those that landed first."""
    with store.snapshot() as db:
        refusals = _refusals(db)
        return [_task_evidence(db, task, refusals) for task in result.tasks]


def evidence_of_task(store: Store, run: Run, task_id: str) -> TaskEvidence:
    with store.snapshot() as db:
        return _task_evidence(db, task_result(db, run, task_id), _refusals(db))


def _task_evidence(
    db: sqlite3.Connection, task: TaskResult, refusals: Mapping[str, list[Evidence]]
) -> TaskEvidence:
    history = [
        evidence
        for row in select_rows(db, "proposals", {"task_id": task.id})
        for evidence in (*_history(db, row), *refusals.get(row["id"], ()))
    ]
    proposal, gates = task.proposal, {}
    if proposal and proposal.status == "applied":  # so no gate has failed
        unused = unused_gates(db, proposal)
        gates = {name: name not in unused for name in GATE_NAMES} | {"tests": bool(task.tests)}
    patch = patch_of(db, proposal.id, proposal.revision) if proposal else None
    return TaskEvidence(task, sorted(history, key=lambda evidence: evidence.at), gates, patch or "")


def _refusals(db: sqlite3.Connection) -> dict[str, list[Evidence]]:
    """Map each proposal's id to its refused landings. Only the events record when they happened."""
    refusals = defaultdict(list)
    for event in events_of(db, [PatchRefused], 0):
        refusal = Evidence(event.at, event.revision, "landing", None, "refused", event.reason)
        refusals[event.proposal_id].append(refusal)
    return refusals


def _history(db: sqlite3.Connection, proposal: sqlite3.Row) -> Iterator[Evidence]:
    def rows(table: str, columns: str = "*") -> Iterator[tuple[float, int, sqlite3.Row]]:
        for row in db.execute(f"SELECT {columns} FROM {table} WHERE proposal_id = ?", (proposal["id"],)):
            yield row["created_at"], row["revision"], row

    for at, revision, _ in rows("revisions", "created_at, revision"):
        yield Evidence(at, revision, "patch", proposal["agent_id"], "proposed")
    for at, revision, row in rows("votes"):
        yield Evidence(at, revision, "vote", row["agent_id"], row["vote"], row["reason_md"])
    for at, revision, row in rows("security_reviews"):
        review = row["agent_id"], row["status"], row["summary_md"]
        yield Evidence(at, revision, "security review" if row["verdict"] else "scan", *review)
    for at, revision, row in rows("approvals"):
        text = row["note"] or row["reason_md"]
        yield Evidence(row["decided_at"] or at, revision, "approval", None, row["status"], text)
    for at, revision, row in rows("test_runs"):
        result = json.loads(row["result"])
        parts = [result.get("counts"), result.get("problem"), "" if row["is_the_gate"] else row["command"]]
        output = keep_end(result.get("output", ""), _OUTPUT_CHARS)
        yield Evidence(at, revision, "tests", None, row["status"], " · ".join(filter(None, parts)), output)
    for at, revision, row in rows("transactions"):
        yield Evidence(at, revision, "landing", None, row["status"], (row["commit_id"] or "")[:10])
