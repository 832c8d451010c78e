"""The record of each run that an outside agent has started or continued."""

import sqlite3
from typing import Any

from roundtable.config.schema import Budget
from roundtable.journal.follow_ups import AddFollowUp
from roundtable.journal.records import find_run
from roundtable.journal.run_commands import EpochCommand, add_run, begin_epoch
from roundtable.store import events
from roundtable.store.events import emit


class HandOver(EpochCommand):
    """Create or reopen a run for an agent, and record the call that asked for it.

    One transaction does both, so a retry of that call always finds the run.
    """

    kind = "run.hand_over"
    run_kind: str
    budget: Budget
    facts: dict[str, Any]  # for a new run
    follow_up: AddFollowUp | None
    caller: str | None
    request: str | None
    arguments: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if self.follow_up:
            self.follow_up.apply(db, now)
        if run := find_run(db, self.run_id):
            begin_epoch(db, run, "", self.budget, now)  # its runner then resumes it as after any other stop
        else:
            add_run(db, self.run_id, self.run_kind, self.epoch, self.budget, self.facts, now)
            emit(db, now, events.RunStarted(run_id=self.run_id))
        call = self.model_dump(include={"run_id", "caller", "request", "arguments"})
        emit(db, now, events.RunHandedOver(**call))


COMMANDS = (HandOver,)
