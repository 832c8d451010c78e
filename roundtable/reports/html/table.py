"""A table run's story, with or without a team: each task, and the evidence for and against its patches."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from roundtable.core.text import keep_end, plural
from roundtable.journal.records import Run
from roundtable.landing.gates import GATES
from roundtable.landing.records import patch_of
from roundtable.reports.html.model import Patch, ReportModel, RunUsage, entry_for
from roundtable.reports.html.timeline import Activity
from roundtable.store.database import Reader
from roundtable.store.events import PatchRefused, events_of
from roundtable.store.project_folder import ProjectFolder
from roundtable.store.rows import matching
from roundtable.workflows.team.results import TaskResult, team_result
from roundtable.workflows.team.step_names import step_in_words

# Its other steps wrap a seat's call, or take no time.
_OWN_WORK = ("baseline", "tests", "land")
_OUTPUT_CHARS = 4000  # of each test run, of which a night has hundreds
_GATES_ON_DEMAND = {"security_review": "security review", "human_approval": "approval"}


class Finding(NamedTuple):
    """One thing that was done to a patch, or said of it."""

    at: float
    revision: int
    kind: Literal["patch", "vote", "scan", "security review", "approval", "tests", "landing"]
    who: str | None  # None is Roundtable itself
    status: str
    words: str = ""
    output: str = ""


@dataclass(frozen=True)
class TaskEvidence:
    anchor: str
    item: TaskResult
    findings: list[Finding]  # of all its proposals, oldest first
    gates: dict[str, bool]  # of one that has landed: passed, or else not needed


def story(folder: ProjectFolder, run: Run, env: Mapping[str, str]) -> ReportModel:
    reader = Reader(folder.database)
    with reader.snapshot() as db:
        after = team_result(db, folder, run)
        ledger = RunUsage.read(db, folder, run)
        transcript = [
            entry_for(db, at, call, step_in_words(db, call.name)) for at, call in enumerate(ledger.calls, 1)
        ]
        own_work = [
            ledger.activity(step, step_in_words(db, step.name))
            for step in ledger.steps
            if not step.seat and step.name.rpartition("/")[2].partition("-")[0] in _OWN_WORK
        ]
        refusals = _refusals(db)
        dossiers = [_dossier(db, at, item, refusals) for at, item in enumerate(after.tasks, 1)]
        patches = [
            Patch(patch_of(db, its.id, its.revision) or "", its.title, f"{each.anchor}-diff", its.status)
            for each in dossiers
            if (its := each.item.proposal)
        ]
    # An agent that is no seat makes its own calls, so all that is known of it is when it was heard from.
    guests = [
        Activity(found.who, f"{found.kind}: {each.item.title}", found.at, found.at, "done", each.anchor)
        for each in dossiers
        for found in each.findings
        if found.who and found.who not in ledger.by_seat
    ]
    landed = f"{len(after.landed):,} of {plural(len(dossiers), 'task')} landed."
    return ReportModel(
        ledger,
        title=run.facts["goal"].strip() or f"Run {run.id}",
        outcome=after.outcome,
        verdict=landed if dossiers else "It has no tasks.",
        problems=run.facts.get("problems", []),
        transcript=transcript,
        activities=ledger.activities(transcript) + own_work + guests,
        particulars={"morning": after, "dossiers": dossiers},
        patches=patches,
    )


def _dossier(
    db: sqlite3.Connection, number: int, item: TaskResult, refusals: Mapping[str, list[Finding]]
) -> TaskEvidence:
    findings = {
        proposal["id"]: [*_findings(db, proposal), *refusals.get(proposal["id"], ())]
        for proposal in matching(db, "proposals", {"task_id": item.id})
    }
    gates = {}
    if (landed := item.proposal) and landed.status == "applied":  # which it cannot be with a gate shut
        had = {each.kind for each in findings[landed.id] if each.revision == landed.revision}
        needless = [gate for gate, kind in _GATES_ON_DEMAND.items() if kind not in had]
        gates = {gate.__name__: gate.__name__ not in needless for gate in GATES} | {"tests": bool(item.tests)}
    in_order = sorted((each for its in findings.values() for each in its), key=lambda each: each.at)
    return TaskEvidence(f"task-{number}", item, in_order, gates)


def _refusals(db: sqlite3.Connection) -> dict[str, list[Finding]]:
    """By proposal. The merge queue keeps no time, so they are read from the events."""
    found: dict[str, list[Finding]] = {}
    for event in events_of(db, [PatchRefused], 0):
        refusal = Finding(event.at, event.data["revision"], "landing", None, "refused", event.data["reason"])
        found.setdefault(event.data["proposal_id"], []).append(refusal)
    return found


def _findings(db: sqlite3.Connection, proposal: sqlite3.Row) -> Iterator[Finding]:
    def rows(table: str, columns: str = "*") -> Iterator[tuple[float, int, sqlite3.Row]]:
        for row in db.execute(f"SELECT {columns} FROM {table} WHERE proposal_id = ?", (proposal["id"],)):
            yield row["created_at"], row["revision"], row

    for at, revision, _ in rows("revisions", "created_at, revision"):
        yield Finding(at, revision, "patch", proposal["agent_id"], "proposed")
    for at, revision, row in rows("votes"):
        yield Finding(at, revision, "vote", row["agent_id"], row["vote"], row["reason_md"])
    for at, revision, row in rows("security_reviews"):
        review = Finding(at, revision, "security review", row["agent_id"], row["status"], row["summary_md"])
        yield review if row["verdict"] else review._replace(kind="scan")
    for at, revision, row in rows("approvals"):
        words = row["note"] or row["reason_md"]
        yield Finding(row["decided_at"] or at, revision, "approval", None, row["status"], words)
    for at, revision, row in rows("test_runs"):
        result = json.loads(row["result"])
        words = [result.get("counts"), result.get("problem"), not row["is_the_gate"] and row["command"]]
        said = " · ".join(filter(None, words))
        output = keep_end(result.get("output", ""), _OUTPUT_CHARS)
        yield Finding(at, revision, "tests", None, row["status"], said, output)
    for at, revision, row in rows("transactions"):
        yield Finding(at, revision, "landing", None, row["status"], (row["commit_id"] or "")[:10])
