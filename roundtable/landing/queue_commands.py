"""The commands of the merge queue.

A transaction here is one landing. It is recorded before any file changes and again afterwards, so that a
crash in between can be recovered from. The landings of a batch pass each of those steps together.
"""

import json
import sqlite3
from typing import Any, Literal

from pydantic import BaseModel

from roundtable.checks.attention import Attention
from roundtable.core.codes import Code
from roundtable.core.errors import Refused
from roundtable.landing import gates
from roundtable.landing.proposal_commands import event_fields, pin_claims, unpin_claims
from roundtable.landing.records import Change, find_proposal, open_proposal, row_by_id
from roundtable.landing.replies import QueuedTests
from roundtable.landing.verdicts import LandingVerdict, landing_verdict
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import insert, new_id
from roundtable.store.writer import Command
from roundtable.table import tasks

MAX_TRIES = 10  # so that a job that always crashes the integrator does not block the queue


class EnqueueLanding(Command):
    """Put a proposal in the merge queue, and return its job. Asking again returns the same job."""

    kind = "queue.landing"
    proposal_id: str
    revision: int
    actor: str | None

    def apply(self, db: sqlite3.Connection, now: float) -> int:
        if job := landing_under_way(db, self.proposal_id):
            return job
        proposal = open_proposal(db, self.proposal_id, self.revision)
        pin_claims(db, proposal)
        emit(db, now, events.PatchQueued(**event_fields(proposal, self.actor)))
        return insert(db, "jobs", proposal_id=proposal.id, revision=proposal.revision, status="waiting")


class EnqueueTests(Command):
    """Put a test run in the merge queue. Test runs queue with landings because they share one workspace."""

    kind = "queue.tests"
    proposal_id: str | None
    task_id: str | None
    command: str | None
    run_id: str | None = None  # used if its task has no run

    def apply(self, db: sqlite3.Connection, now: float) -> QueuedTests:
        revision = open_proposal(db, self.proposal_id).revision if self.proposal_id else None
        test_run_id = _add_test_run(
            db, now, revision=revision, is_the_gate=not self.command, **self.model_dump()
        )
        about = {"proposal_id": self.proposal_id, "revision": revision, "test_run_id": test_run_id}
        job = insert(db, "jobs", status="waiting", **about)
        event = events.TestRunQueued(
            run_id=_run_of(db, job), test_run_id=test_run_id, proposal_id=self.proposal_id
        )
        emit(db, now, event)
        return QueuedTests(job, test_run_id)


class TakeJob(Command):
    """Count one more try at a job, and return whether it may still be tried."""

    kind = "queue.take"
    job: int

    def apply(self, db: sqlite3.Connection, now: float) -> bool:
        query = "UPDATE jobs SET tries = tries + 1 WHERE number = ? RETURNING tries"
        tries: int = db.execute(query, (self.job,)).fetchall()[0][0]
        emit(db, now, events.JobTaken(run_id=_run_of(db, self.job), job=self.job, tries=tries))
        return tries <= MAX_TRIES


class BeginBatch(Command):
    """Record that the patches of these jobs are about to be tested together."""

    kind = "queue.batch"
    jobs: list[int]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        query = "SELECT number FROM jobs WHERE status = 'waiting' AND batch = ? ORDER BY number"
        if [number for (number,) in db.execute(query, self.jobs[:1])] == self.jobs:
            return  # it is being tried again, as it is every second during an outage
        db.execute("UPDATE jobs SET batch = NULL WHERE status = 'waiting' AND batch IS NOT NULL")
        db.executemany("UPDATE jobs SET batch = ? WHERE number = ?", [(self.jobs[0], n) for n in self.jobs])
        proposal_ids = _proposals_of(db, self.jobs)
        emit(db, now, events.BatchBegan(run_id=_run_of(db, self.jobs[0]), proposal_ids=proposal_ids))


class SplitBatch(Command):
    """Record that a batch cannot land as it is. All of its jobs go on waiting."""

    kind = "queue.split"
    jobs: list[int]
    tree: str
    problem: str
    suspects: list[int]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        db.executemany("UPDATE jobs SET batch = NULL WHERE number = ?", [(job,) for job in self.jobs])
        event = events.BatchSplit(
            run_id=_run_of(db, self.jobs[0]),
            proposal_ids=_proposals_of(db, self.jobs),
            tree=self.tree,
            reason=self.problem[:1000],
            suspects=_proposals_of(db, self.suspects),
        )
        emit(db, now, event)


class RecordTests(Command):
    """Store the result of a job's test run, and return the test run's id."""

    kind = "queue.tested"
    job: int
    command: str
    status: Literal["passed", "failed"]
    result: dict[str, Any]

    def apply(self, db: sqlite3.Connection, now: float) -> str:
        job = _waiting_job(db, self.job)
        about = {"proposal_id": job["proposal_id"], "revision": job["revision"]}
        test_run_id: str = job["test_run_id"] or _add_test_run(db, now, is_the_gate=True, **about)
        query = "UPDATE test_runs SET status = ?, command = ?, result = ? WHERE id = ?"
        db.execute(query, (self.status, self.command, json.dumps(self.result), test_run_id))
        if job["test_run_id"]:
            db.execute("UPDATE jobs SET status = 'done' WHERE number = ?", (self.job,))
        _emit_test_result(db, now, test_run_id)
        return test_run_id


class RefuseJob(Command):
    """End a job with a refusal.

    A landing that has changed files can be refused only once they have been restored.
    """

    kind = "queue.refuse"
    job: int
    refusal: str
    code: Code
    files_restored: bool = False

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        job = _waiting_job(db, self.job)
        query = "UPDATE jobs SET status = 'refused', refusal = ?, refusal_code = ? WHERE number = ?"
        db.execute(query, (self.refusal, self.code, self.job))
        if (
            db.execute("DELETE FROM transactions WHERE job = ?", (self.job,)).rowcount
            and not self.files_restored
        ):
            raise Refused(self.refusal, code=self.code)
        if job["test_run_id"]:
            query = "UPDATE test_runs SET status = 'not_run', result = json_object('problem', ?) WHERE id = ?"
            db.execute(query, (self.refusal, job["test_run_id"]))
            _emit_test_result(db, now, job["test_run_id"])
        else:
            about = event_fields(find_proposal(db, job["proposal_id"]), "integrator")
            emit(db, now, events.PatchRefused(**about, reason=self.refusal[:1000]))


class Landing(BaseModel):
    """One patch that is about to be written to its target."""

    job: int
    inspection: gates.Inspection
    changes: list[Change]
    notes: list[str]
    attention: list[Attention]  # what its files show, with no test run

    def begin(self, db: sqlite3.Connection, now: float) -> str:
        """Check every gate for the last time, record the transaction, and return its id."""
        proposal = open_proposal(db, _waiting_job(db, self.job)["proposal_id"], self.inspection.revision)
        if self.inspection.policy.tests_required and not self.inspection.test_run_id:
            raise Refused(f"{proposal.id} has not been tested", code="untested")
        gates.require_passed(context := gates.GateContext(db, now, proposal, self.inspection))
        allowed = self.inspection.allow_test_changes
        verdict = landing_verdict(db, proposal, context.tests, allowed, self.attention)
        if context.tests:
            tested = json.loads(
                row_by_id(db, "test_runs", self.inspection.test_run_id or "", "test run")["result"]
            )
            verdict.tested_tree, verdict.batch = tested["tree"], tested["batch"]
        db.executemany(
            "INSERT OR IGNORE INTO backing VALUES (?, ?)",
            [(each, proposal.id) for each in self.inspection.claim_ids],
        )
        insert(
            db,
            "transactions",
            id=(transaction_id := new_id("tx")),
            status="applying",
            **proposal.model_dump(include={"revision", "branch", "task_id"}),
            proposal_id=proposal.id,
            job=self.job,
            test_run_id=self.inspection.test_run_id,
            changes=_as_json(self.changes),
            notes=json.dumps(self.notes),
            verdict=verdict.model_dump_json(),
            created_at=now,
        )
        event = events.LandingBegan(
            run_id=proposal.run_id, proposal_id=proposal.id, transaction_id=transaction_id
        )
        emit(db, now, event)
        return transaction_id


class BeginLandings(Command):
    """Record the transactions of all of a batch's landings, or of none, and return their ids.

    After this their proposals can no longer be changed, voted on or rejected.
    """

    kind = "landing.begin"
    landings: list[Landing]

    def apply(self, db: sqlite3.Connection, now: float) -> list[str]:
        return [landing.begin(db, now) for landing in self.landings]


class WrittenLanding(BaseModel):
    """One patch that has been written to its target."""

    transaction_id: str
    commit: str | None
    hashes: dict[str, str | None]  # by claim id: the landed text becomes the claim's new base
    notes: list[str]

    def finish(self, db: sqlite3.Connection, now: float) -> None:
        """Record that it has landed, and mark its task as done if that has no open proposal."""
        transaction = _move_transaction(db, self.transaction_id, "applying", "applied", self.commit)
        proposal = find_proposal(db, transaction["proposal_id"])
        notes = json.dumps(json.loads(transaction["notes"]) + self.notes)
        db.execute("UPDATE transactions SET notes = ? WHERE id = ?", (notes, self.transaction_id))
        db.execute("UPDATE proposals SET status = 'applied' WHERE id = ?", (proposal.id,))
        db.execute("UPDATE jobs SET status = 'done' WHERE number = ?", (transaction["job"],))
        db.executemany("UPDATE claims SET base_hash = ?2 WHERE id = ?1", self.hashes.items())
        about = event_fields(proposal, "integrator")
        verdict = LandingVerdict.model_validate_json(transaction["verdict"] or "{}")
        event = events.PatchApplied(
            **about,
            transaction_id=self.transaction_id,
            tested_tree=verdict.tested_tree,
            batch=verdict.batch or None,
        )
        emit(db, now, event)
        task = tasks.get_task(db, proposal.task_id)
        is_authors_task = (
            task["assigned_agent_id"] in (None, proposal.agent_id) and task["status"] not in tasks.FINISHED
        )
        if is_authors_task and not tasks.has_an_open_proposal(db, task["id"]):
            tasks.set_status(db, now, task, "done", proposal.agent_id, "integrator")
        unpin_claims(db, now, proposal)


class FinishLandings(Command):
    """Record that the files of all of a batch's landings are written."""

    kind = "landing.finish"
    landings: list[WrittenLanding]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        for landing in self.landings:
            landing.finish(db, now)


class PostponeLandings(Command):
    """Forget the transactions of a batch whose files have been restored, and leave its jobs in the queue."""

    kind = "landing.postpone"
    jobs: list[int]
    reason: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        for job in self.jobs:
            _waiting_job(db, job)
            db.execute("DELETE FROM transactions WHERE job = ?", (job,))
            emit(db, now, events.LandingPostponed(run_id=_run_of(db, job), job=job, reason=self.reason))


class BeginRollback(Command):
    """Record the changes that will undo a landing, before any file is written."""

    kind = "rollback.begin"
    transaction_id: str
    undo: list[Change]

    def apply(self, db: sqlite3.Connection, now: float) -> str:
        transaction = _move_transaction(db, self.transaction_id, "applied", "rolling_back")
        db.execute(
            "UPDATE transactions SET undo = ? WHERE id = ?", (_as_json(self.undo), self.transaction_id)
        )
        event = events.RollbackBegan(
            run_id=_run_of(db, transaction["job"]),
            proposal_id=transaction["proposal_id"],
            transaction_id=self.transaction_id,
        )
        emit(db, now, event)
        return self.transaction_id


class FinishRollback(Command):
    """Record the end of a rollback. If it succeeded, the landing's task is open again."""

    kind = "rollback.finish"
    transaction_id: str
    is_done: bool  # if false, the files are still as the landing left them

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        transaction = _move_transaction(
            db, self.transaction_id, "rolling_back", "rolled_back" if self.is_done else "applied"
        )
        if self.is_done:
            proposal = find_proposal(db, transaction["proposal_id"])
            db.execute("UPDATE proposals SET status = 'rolled_back' WHERE id = ?", (proposal.id,))
            about = event_fields(proposal, "human")
            emit(db, now, events.PatchRolledBack(**about, transaction_id=self.transaction_id))
            if (task := tasks.get_task(db, proposal.task_id))["status"] == "done":
                tasks.set_status(db, now, task, "open", None, "human")


COMMANDS = (
    EnqueueLanding,
    EnqueueTests,
    TakeJob,
    BeginBatch,
    SplitBatch,
    RecordTests,
    RefuseJob,
    BeginLandings,
    FinishLandings,
    PostponeLandings,
    BeginRollback,
    FinishRollback,
)


def landing_under_way(db: sqlite3.Connection, proposal_id: str) -> int | None:
    """Return the number of the job that has landed, or will land, a proposal's latest revision, or None."""
    job = db.execute(
        """SELECT jobs.number FROM jobs JOIN proposals ON proposals.id = proposal_id
           WHERE proposal_id = ? AND jobs.revision = proposals.revision AND test_run_id IS NULL
           AND jobs.status != 'refused' AND proposals.status NOT IN ('rejected', 'rolled_back')""",
        (proposal_id,),
    ).fetchone()
    return int(job[0]) if job else None


def _waiting_job(db: sqlite3.Connection, number: int) -> sqlite3.Row:
    job: sqlite3.Row = db.execute("SELECT * FROM jobs WHERE number = ?", (number,)).fetchone()
    if job["status"] != "waiting":
        raise Refused(f"job {number} is over", code="job_over")
    return job


def _proposals_of(db: sqlite3.Connection, jobs: list[int]) -> list[str]:
    return [_waiting_job(db, job)["proposal_id"] for job in jobs]


def _run_of(db: sqlite3.Connection, job: int) -> str | None:
    """Return the id of the run that a job belongs to, if it has one."""
    query = """SELECT coalesce(test_runs.run_id, proposals.run_id) FROM jobs
               LEFT JOIN test_runs ON test_runs.id = jobs.test_run_id
               LEFT JOIN proposals ON proposals.id = jobs.proposal_id WHERE jobs.number = ?"""
    run_id: str | None = db.execute(query, (job,)).fetchone()[0]
    return run_id


def _move_transaction(
    db: sqlite3.Connection, transaction_id: str, expected: str, status: str, commit: str | None = None
) -> sqlite3.Row:
    """Change a transaction's status from `expected` to `status`, and return its row."""
    if (present := row_by_id(db, "transactions", transaction_id, "transaction")["status"]) != expected:
        raise Refused(f"{transaction_id} is {present.replace('_', ' ')}", code="wrong_transaction_status")
    query = "UPDATE transactions SET status = ?, commit_id = coalesce(?, commit_id) WHERE id = ?"
    db.execute(query, (status, commit, transaction_id))
    return row_by_id(db, "transactions", transaction_id, "transaction")


def _add_test_run(db: sqlite3.Connection, now: float, **columns: Any) -> str:
    if columns["proposal_id"]:
        columns["task_id"] = find_proposal(db, columns["proposal_id"]).task_id
    columns["run_id"] = tasks.run_of(db, columns["task_id"]) or columns.get("run_id")
    test_run_id = new_id("test")
    insert(db, "test_runs", id=test_run_id, status="queued", result="{}", created_at=now, **columns)
    return test_run_id


def _emit_test_result(db: sqlite3.Connection, now: float, test_run_id: str) -> None:
    run = row_by_id(db, "test_runs", test_run_id, "test run")
    event = events.TestRunFinished(
        run_id=run["run_id"],
        actor_id="integrator",
        task_id=run["task_id"],
        test_run_id=test_run_id,
        proposal_id=run["proposal_id"],
        status=run["status"],
    )
    emit(db, now, event)


def _as_json(changes: list[Change]) -> str:
    return json.dumps([change.model_dump(mode="json") for change in changes])
