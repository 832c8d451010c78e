"""The running time of a run, which counts against `max_seconds`, and the pauses that stop its clock."""

import json
import sqlite3
from collections.abc import Sequence

from roundtable.journal.budget import rate_limited_providers
from roundtable.journal.records import Pause, Run
from roundtable.store import events
from roundtable.store.events import emit


def advance_clock(db: sqlite3.Connection, run_id: str, now: float) -> None:
    """Add the time since the last update to the run's running time.

    This is done at every step, so the time between a crash and its resume is never counted. While a provider
    is rate-limited and no other is being asked, the clock stands still until the reset.
    """
    resets = rate_limited_providers(db, run_id, now).values()
    in_flight = "SELECT 1 FROM steps WHERE status = 'open' AND provider IS NOT NULL AND +run_id = ?"
    goes_on_at = min(resets) if resets and not db.execute(in_flight, (run_id,)).fetchone() else now
    db.execute(
        """UPDATE runs SET seconds = seconds + iif(pauses = '[]', max(:now - updated_at, 0), 0),
           updated_at = :goes_on_at
           WHERE id = :id AND status = 'running'""",
        {"now": now, "goes_on_at": goes_on_at, "id": run_id},
    )


def save_pauses(db: sqlite3.Connection, run_id: str, pauses: Sequence[Pause], now: float) -> None:
    """Store the pauses that a run has from now on. Its clock stands still while there is any."""
    advance_clock(db, run_id, now)
    stored = json.dumps([pause.model_dump() for pause in pauses])
    db.execute("UPDATE runs SET pauses = ? WHERE id = ?", (stored, run_id))


def end_pauses(
    db: sqlite3.Connection, run: Run, now: float, ended: Sequence[Pause], *, is_mended: bool = False
) -> None:
    """End some of a run's pauses. `is_mended` says that their outages are over."""
    if ended:
        save_pauses(db, run.id, [pause for pause in run.pauses if pause not in ended], now)
    for pause in ended:
        details = pause.model_dump(exclude={"since"})
        emit(
            db,
            now,
            events.PauseEnded(run_id=run.id, seconds=now - pause.since, is_mended=is_mended, **details),
        )
