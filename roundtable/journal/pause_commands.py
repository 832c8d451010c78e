"""The writes that begin and end a run's pauses. A run has one pause for each cause that it is waiting out."""

import sqlite3

from roundtable.core.outages import Outage
from roundtable.journal.clock import end_pauses, save_pauses
from roundtable.journal.records import Pause
from roundtable.journal.run_commands import EpochCommand, require_current
from roundtable.store import events
from roundtable.store.events import emit


class BeginPause(EpochCommand):
    """Pause a run for an outage and stop its clock, unless it is already paused for that outage."""

    kind = "pause.begin"
    outage: Outage

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        run, outage = require_current(db, self.run_id, self.epoch), self.outage
        if not run.pause_for(outage):
            pause = Pause(code=outage.code, subject=outage.subject, text=outage.text, since=now)
            save_pauses(db, run.id, [*run.pauses, pause], now)
            emit(db, now, events.RunPaused(run_id=run.id, **pause.model_dump(exclude={"since"})))


class EndPause(EpochCommand):
    """End the pause for an outage, if there is one. `is_mended` is false if the run has stopped waiting."""

    kind = "pause.end"
    outage: Outage
    is_mended: bool = True

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        run = require_current(db, self.run_id, self.epoch)
        if pause := run.pause_for(self.outage):
            end_pauses(db, run, now, [pause], is_mended=self.is_mended)


COMMANDS = (BeginPause, EndPause)
