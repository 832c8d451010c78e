"""The commands that record landings and rollbacks.

A transaction here is one landing. It is recorded before any file changes and again afterwards, so that a
crash in between can be recovered from. The landings of a batch pass each of those steps together.
"""

import json
import sqlite3

from pydantic import BaseModel

from roundtable.checks.attention import Attention
from roundtable.core.errors import Refused
from roundtable.landing import gates
from roundtable.landing.proposal_commands import event_fields, unpin_claims
from roundtable.landing.queue_commands import run_of_job, waiting_job
from roundtable.landing.records import Change, find_proposal, open_proposal, row_by_id
from roundtable.landing.verdicts import LandingVerdict, landing_verdict
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import insert, new_id
from roundtable.store.writer import Command
from roundtable.table import tasks


class Landing(BaseModel):
    """One patch that is about to be written to its target."""

    job: int
    inspection: gates.Inspection
    changes: list[Change]
    notes: list[str]
    attention: list[Attention]  # what its files show, with no test run

    def begin(self, db: sqlite3.Connection, now: float) -> str:
        """Check every gate for the last time, record the transaction, and return its id."""
        proposal = open_proposal(db, waiting_job(db, self.job)["proposal_id"], self.inspection.revision)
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
            waiting_job(db, job)
            db.execute("DELETE FROM transactions WHERE job = ?", (job,))
            emit(db, now, events.LandingPostponed(run_id=run_of_job(db, job), job=job, reason=self.reason))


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
            run_id=run_of_job(db, transaction["job"]),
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


COMMANDS = (BeginLandings, FinishLandings, PostponeLandings, BeginRollback, FinishRollback)


def _move_transaction(
    db: sqlite3.Connection, transaction_id: str, expected: str, status: str, commit: str | None = None
) -> sqlite3.Row:
    """Change a transaction's status from `expected` to `status`, and return its row."""
    if (present := row_by_id(db, "transactions", transaction_id, "transaction")["status"]) != expected:
        raise Refused(f"{transaction_id} is {present.replace('_', ' ')}", code="wrong_transaction_status")
    query = "UPDATE transactions SET status = ?, commit_id = coalesce(?, commit_id) WHERE id = ?"
    db.execute(query, (status, commit, transaction_id))
    return row_by_id(db, "transactions", transaction_id, "transaction")


def _as_json(changes: list[Change]) -> str:
    return json.dumps([change.model_dump(mode="json") for change in changes])
