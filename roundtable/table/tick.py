"""The commands of a table run: opening it, one cycle of its work, and pausing it."""

import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from roundtable.config.kept_gates import KeptGates
from roundtable.config.policy import Policy
from roundtable.config.schema import Budget
from roundtable.core.errors import Refused
from roundtable.journal.records import find_run
from roundtable.journal.run_commands import add_run
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.writer import Command
from roundtable.table import runs, turns


class Tick(Command):
    """One cycle of a table run.

    It times out an idle turn, schedules the next turn, and ends the run if its tasks are done.
    """

    kind = "table.tick"
    run_id: str
    turn_timeout_s: float
    concludes: bool = True  # whether to end a finished run; a team ends its own run, with a report

    def due_actions(self, db: sqlite3.Connection, now: float) -> Iterator[Callable[[], object]]:
        """Yield the actions that are due, without doing them.

        A reader can call this first, so that an idle table causes no writes.
        """
        waiting = turns.unfinished(db, self.run_id)
        if (
            waiting
            and waiting[0]["status"] != "requested"
            and now >= waiting[0]["updated_at"] + self.turn_timeout_s
        ):
            yield partial(turns.set_status, db, now, waiting.pop(0), "timed_out")
        if waiting and waiting[0]["status"] == "requested":
            yield partial(turns.set_status, db, now, waiting[0], "scheduled")
        if not waiting and self.is_done(db):
            yield partial(self._conclude, db, now)

    def is_done(self, db: sqlite3.Connection) -> bool:
        """Return whether the run ends as soon as no turn is waiting."""
        query = "SELECT DISTINCT status FROM tasks WHERE run_id = ?"
        statuses = {row[0] for row in db.execute(query, (self.run_id,))}
        return self.concludes and "done" in statuses and statuses <= {"done", "cancelled"}

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if runs.named_table_run(db, self.run_id)["status"] == "active":
            for action in self.due_actions(db, now):
                action()

    def _conclude(self, db: sqlite3.Connection, now: float) -> None:
        db.execute(
            "UPDATE runs SET status = 'succeeded', exit_status = 0, updated_at = ? WHERE id = ?",
            (now, self.run_id),
        )
        emit(db, now, events.RunEnded(run_id=self.run_id, status="succeeded"))


class OpenTableRun(Command):
    """Start a table run, or resume one."""

    kind = "table.open"
    run_id: str
    goal: str | None
    resume: bool
    team: Literal["auto", "interactive"] | None = None
    branch: str | None = None  # where a team's patches land; None is the checkout
    gates: KeptGates | None = None

    def run_to_resume(self, db: sqlite3.Connection) -> runs.TableRunRecord | None:
        """Return the existing run that this command would resume, or None if it starts a new one."""
        if stored := find_run(db, self.run_id):
            stored.require_not_pruned()
        elif not self.resume:
            return None
        run = runs.named_table_run(db, self.run_id)
        if self.goal and self.goal != run["goal"]:
            raise Refused(
                f"run {self.run_id} has another goal; leave out --goal, or begin a new run",
                code="goal_differs",
            )
        if run["status"] != "active" and not self.resume:
            raise Refused(
                f"run {self.run_id} has ended ({run['status']}); add --resume to go on with it",
                code="run_ended",
            )
        return run

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if self.run_to_resume(db):
            runs.reactivate(db, now, self.run_id)
        else:
            add_run(db, self.run_id, "table", "", Budget(), {"goal": self.goal or ""}, now)
            emit(db, now, events.RunStarted(run_id=self.run_id, goal=self.goal or ""))
        if self.gates:
            runs.keep_gates(db, self.run_id, self.gates)
        if self.team:
            query = "UPDATE runs SET facts = json_set(facts, '$.team', ?, '$.branch', ?) WHERE id = ?"
            db.execute(query, (self.team, self.branch or "", self.run_id))


class TightenPolicy(Command):
    """Make a run's policy stricter. It stays so until the run is resumed, even if the file changes back."""

    kind = "table.tighten_policy"
    run_id: str
    policy: Policy

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if gates := runs.kept_gates(db, self.run_id):
            gates.policy = gates.policy.tightened_by(self.policy)
            runs.keep_gates(db, self.run_id, gates)


class RecordCyclesDone(Command):
    """Record that a runner has done all the cycles that it was asked for. The run stays active."""

    kind = "table.adjourn"
    run_id: str
    epoch: str
    cycles: int

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        emit(db, now, events.CyclesDone(run_id=self.run_id, sitting=self.epoch, cycles=self.cycles))


COMMANDS = (Tick, OpenTableRun, TightenPolicy, RecordCyclesDone)
