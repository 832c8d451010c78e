"""The running time of a run, which counts against `max_seconds`."""

import sqlite3

from roundtable.journal.budget import rate_limited_providers


def advance_clock(db: sqlite3.Connection, run_id: str, now: float) -> None:
    """Add the time since the last update to the run's running time.

    This is done at every step, so the time between a crash and its resume is never counted. While a provider
    is rate-limited and no other is being asked, the clock stands still until the reset.
    """
    resets = rate_limited_providers(db, run_id, now).values()
    in_flight = "SELECT 1 FROM steps WHERE status = 'open' AND provider IS NOT NULL AND +run_id = ?"
    goes_on_at = min(resets) if resets and not db.execute(in_flight, (run_id,)).fetchone() else now
    db.execute(
        """UPDATE runs SET seconds = seconds + max(:now - updated_at, 0), updated_at = :goes_on_at
           WHERE id = :id AND status = 'running'""",
        {"now": now, "goes_on_at": goes_on_at, "id": run_id},
    )
