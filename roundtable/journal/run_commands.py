"""The writes that begin and end a run, and each of its epochs."""

import json
import sqlite3
from typing import Any, Literal

from roundtable.config.schema import Budget
from roundtable.core.errors import Interrupted, Refused, RoundtableError
from roundtable.journal.clock import advance_clock, end_pauses
from roundtable.journal.messages import Roster
from roundtable.journal.records import UNFINISHED, EndStatus, Run, StoppedRun, find_run
from roundtable.store import events, tokens
from roundtable.store.events import emit
from roundtable.store.writer import Command


class EpochCommand(Command):
    """A write by a runner. It carries the runner's epoch, so that a replaced runner can be refused."""

    run_id: str
    epoch: str


class AcquireRun(EpochCommand):
    """A runner's first write, which begins its epoch. The reply is whether the runner has work to do.

    A runner that was restarted after a crash brings the same epoch, and changes nothing.
    """

    budget: Budget
    tokens: dict[str, tuple[str, str]] = {}  # by digest: the seat and the role that each token is for
    roster: Roster = Roster()

    def apply(self, db: sqlite3.Connection, now: float) -> bool:
        run = find_run(db, self.run_id)
        if run:
            end_pauses(db, run, now, run.pauses)  # nobody is waiting them out; the new runner finds out anew
        if run and run.epoch == self.epoch:
            return run.status == "running"
        if not self.may_acquire(db, run):
            return False
        if run:
            begin_epoch(db, run, self.epoch, self.budget, now)
        self.on_acquired(db, run, now)
        db.execute("UPDATE runs SET roster = ? WHERE id = ?", (self.roster.model_dump_json(), self.run_id))
        tokens.reissue(db, self.run_id, self.tokens)
        return True

    def may_acquire(self, db: sqlite3.Connection, run: Run | None) -> bool:
        """Return whether the epoch may begin. By default, the run must exist and be unfinished."""
        return run is not None and run.status in UNFINISHED

    def on_acquired(self, db: sqlite3.Connection, before: Run | None, now: float) -> None:
        """Make the changes that this kind of run needs, and emit its event. `before` is the run as it was."""
        raise NotImplementedError


class OpenRun(AcquireRun):
    """Create a run, or resume it whatever its status. Kinds with no opening command of their own use this."""

    kind = "run.open"
    run_kind: str
    facts: dict[str, Any]
    replaces: tuple[str, ...] = ()  # the keys of `facts` that are stored at a resume too

    def may_acquire(self, db: sqlite3.Connection, run: Run | None) -> bool:
        return True

    def on_acquired(self, db: sqlite3.Connection, before: Run | None, now: float) -> None:
        if not before:
            add_run(db, self.run_id, self.run_kind, self.epoch, self.budget, self.facts, now)
        elif self.replaces:
            facts = before.facts | {key: self.facts[key] for key in self.replaces}
            db.execute("UPDATE runs SET facts = ? WHERE id = ?", (json.dumps(facts), self.run_id))
        emit(db, now, (events.RunResumed if before else events.RunStarted)(run_id=self.run_id))


class EndRun(EpochCommand):
    """Record how a run ended. The status `interrupted` can still be replaced by a later ending."""

    kind = "run.end"
    status: EndStatus
    exit_status: int
    halted_by: str | None = None
    facts: dict[str, Any] | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        run = find_run(db, self.run_id)
        if not run or run.epoch != self.epoch:
            raise Refused(f"run {self.run_id} has been resumed elsewhere", code="run_taken_over")
        if run.status not in UNFINISHED:
            return  # it has already ended, as when an interrupt comes just too late
        end_pauses(db, run, now, run.pauses)
        advance_clock(db, run.id, now)
        db.execute(
            "UPDATE runs SET status = ?, exit_status = ?, halted_by = ?, facts = ? WHERE id = ?",
            (self.status, self.exit_status, self.halted_by, json.dumps(self.facts or run.facts), run.id),
        )
        if run.status != self.status:
            emit(db, now, events.RunEnded(run_id=run.id, status=self.status))


class RefuseResume(EpochCommand):
    """End a resume that cannot go ahead, and put the run's record back as it was `before`."""

    kind = "run.refuse_resume"
    before: StoppedRun
    problem: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        require_current(db, self.run_id, self.epoch)
        columns = dict(self.before) | {"budget": self.before.budget.model_dump_json()}
        assignments = ", ".join(f"{column} = :{column}" for column in columns)
        db.execute(f"UPDATE runs SET {assignments} WHERE id = :id", columns | {"id": self.run_id})
        emit(db, now, events.ResumeRefused(run_id=self.run_id, problem=self.problem))


class StopRun(Command):
    """End an unfinished run from outside. Its runner, if it has one, can write no more."""

    kind = "run.stop"
    run_id: str
    status: Literal["cancelled", "failed", "interrupted"]
    problem: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        run = find_run(db, self.run_id)
        if not run or run.status not in (*UNFINISHED, "waiting"):
            raise Refused(f"{self.run_id} has already ended", code="run_ended")
        end_pauses(db, run, now, run.pauses)
        exit_status = (RoundtableError if self.status == "failed" else Interrupted).exit_status
        db.execute(
            """UPDATE runs SET status = ?, exit_status = ?, sitting = '', updated_at = ?,
               facts = json_set(facts, '$.problems', json_array(?)) WHERE id = ?""",
            (self.status, exit_status, now, self.problem, run.id),
        )
        emit(db, now, events.RunEnded(run_id=run.id, status=self.status))


class RecordCancelledWork(Command):
    """Store the facts with which the runner of a cancelled run has stopped, such as its branch."""

    kind = "run.record_cancelled_work"
    run_id: str
    facts: dict[str, Any]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if (run := find_run(db, self.run_id)) and run.status == "cancelled":
            facts = self.facts | {"problems": run.facts["problems"]}
            db.execute("UPDATE runs SET facts = ? WHERE id = ?", (json.dumps(facts), run.id))


class AddNote(Command):
    """Add a line for the user to a run's events."""

    kind = "run.note"
    run_id: str
    level: Literal["info", "warning"]
    text: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        emit(db, now, events.RunNote(run_id=self.run_id, level=self.level, text=self.text))


class ClaimNotification(Command):
    """Record that a target is about to be told of an event. The reply is false if it has been told before."""

    kind = "run.claim_notification"
    run_id: str
    event_id: int
    target: str

    def apply(self, db: sqlite3.Connection, now: float) -> bool:
        claim = events.NotificationClaimed(run_id=self.run_id, event_id=self.event_id, target=self.target)
        query = "SELECT 1 FROM events WHERE run_id = ? AND id > ? AND type = ? AND data = ?"
        if db.execute(query, (self.run_id, self.event_id, claim.type, json.dumps(claim.data))).fetchone():
            return False
        emit(db, now, claim)
        return True


COMMANDS = (OpenRun, EndRun, RefuseResume, StopRun, RecordCancelledWork, AddNote, ClaimNotification)


def require_current(db: sqlite3.Connection, run_id: str, epoch: str) -> Run:
    """Return the run, or refuse the write if the run has ended or a runner with another epoch has it now."""
    run = find_run(db, run_id)
    if not run or (run.status, run.epoch) != ("running", epoch):
        raise Refused(f"run {run_id} is no longer running", code="run_not_running")
    return run


def add_run(
    db: sqlite3.Connection,
    run_id: str,
    kind: str,
    epoch: str,
    budget: Budget,
    facts: dict[str, Any],
    now: float,
) -> None:
    """Insert a new run, with the status `running`."""
    db.execute(
        """INSERT INTO runs (id, kind, status, sitting, budget, facts, created_at, updated_at)
           VALUES (?, ?, 'running', ?, ?, ?, ?, ?)""",
        (run_id, kind, epoch, budget.model_dump_json(), json.dumps(facts), now, now),
    )


def begin_epoch(db: sqlite3.Connection, run: Run, epoch: str, budget: Budget, now: float) -> None:
    """Mark a stored run as running under a new epoch, and store its current budget.

    Its open steps are marked as lost, and its failed steps get new retries.
    """
    run.require_not_pruned()
    db.execute(
        """UPDATE runs SET status = 'running', sitting = ?, halted_by = NULL, exit_status = NULL, budget = ?,
           updated_at = ? WHERE id = ?""",
        (epoch, budget.model_dump_json(), now, run.id),
    )
    mark_lost(db, now, "run_id = ?", run.id)
    # The user has had the chance to fix an outage. An invalid reply was paid for and can still
    # be repaired, so it is forgiven only if the run had given up.
    db.execute(
        """UPDATE steps SET written_off = 1 WHERE run_id = ? AND status IN ('failed', 'lost')
           AND (? OR json_extract(failure, '$.kind') IS NOT 'invalid_output')""",
        (run.id, run.status == "failed"),
    )


def mark_lost(db: sqlite3.Connection, now: float, which: str, *values: object) -> None:
    """Mark as lost the open steps that match the SQL condition `which`."""
    lost = db.execute(
        f"""UPDATE steps SET status = 'lost', ended_at = ? WHERE status = 'open' AND {which}
            RETURNING run_id, name, attempt""",
        (now, *values),
    ).fetchall()
    for step in lost:
        emit(db, now, events.StepLost(**step))
