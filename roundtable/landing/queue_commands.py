"""The commands of the merge queue: its jobs, its batches and their test runs."""

import json
import sqlite3
from typing import Any, Literal

from roundtable.core.codes import Code
from roundtable.core.errors import Refused
from roundtable.landing.proposal_commands import event_fields, pin_claims
from roundtable.landing.records import find_proposal, open_proposal, row_by_id
from roundtable.landing.replies import QueuedTests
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
            run_id=run_of_job(db, job), test_run_id=test_run_id, proposal_id=self.proposal_id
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
        emit(db, now, events.JobTaken(run_id=run_of_job(db, self.job), job=self.job, tries=tries))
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
        emit(db, now, events.BatchBegan(run_id=run_of_job(db, self.jobs[0]), proposal_ids=proposal_ids))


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
            run_id=run_of_job(db, self.jobs[0]),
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
        job = waiting_job(db, self.job)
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
        job = waiting_job(db, self.job)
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


COMMANDS = (EnqueueLanding, EnqueueTests, TakeJob, BeginBatch, SplitBatch, RecordTests, RefuseJob)


def landing_under_way(db: sqlite3.Connection, proposal_id: str) -> int | None:
    """Return the number of the job that has landed, or will land, a proposal's latest revision, or None."""
    job = db.execute(
        """SELECT jobs.number FROM jobs JOIN proposals ON proposals.id = proposal_id
           WHERE proposal_id = ? AND jobs.revision = proposals.revision AND test_run_id IS NULL
           AND jobs.status != 'refused' AND proposals.status NOT IN ('rejected', 'rolled_back')""",
        (proposal_id,),
    ).fetchone()
    return int(job[0]) if job else None


def waiting_job(db: sqlite3.Connection, number: int) -> sqlite3.Row:
    job: sqlite3.Row = db.execute("SELECT * FROM jobs WHERE number = ?", (number,)).fetchone()
    if job["status"] != "waiting":
        raise Refused(f"job {number} is over", code="job_over")
    return job


def _proposals_of(db: sqlite3.Connection, jobs: list[int]) -> list[str]:
    return [waiting_job(db, job)["proposal_id"] for job in jobs]


def run_of_job(db: sqlite3.Connection, job: int) -> str | None:
    """Return the id of the run that a job belongs to, if it has one."""
    query = """SELECT coalesce(test_runs.run_id, proposals.run_id) FROM jobs
               LEFT JOIN test_runs ON test_runs.id = jobs.test_run_id
               LEFT JOIN proposals ON proposals.id = jobs.proposal_id WHERE jobs.number = ?"""
    run_id: str | None = db.execute(query, (job,)).fetchone()[0]
    return run_id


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
