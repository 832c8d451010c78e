"""Moving the store's deadlines when the wall clock jumps: after a sleep or a freeze, or when it is set.

Stored times are on the wall clock, because every process and every later run shares it. Nobody could work or
renew anything during a jump, so each deadline keeps the time that it had left.
"""

import sqlite3

from roundtable.store import events
from roundtable.store.events import emit

MIN_JUMP_S = 2.0  # a busy machine can hold a process up for less

_MOVES = (
    "UPDATE claims SET expires_at = expires_at + :by WHERE status = 'active'",
    "UPDATE sessions SET stale_at = stale_at + :by WHERE stale_at IS NOT NULL",
    "UPDATE waiters SET until = until + :by WHERE refusal IS NULL",
    "UPDATE turns SET updated_at = updated_at + :by WHERE status IN ('scheduled', 'started')",
    "UPDATE steps SET began_at = began_at + :by WHERE status = 'open'",
    # A provider's rate limit runs out while we sleep, and so does the wait of a run's clock for it.
    "UPDATE steps SET parks_until = parks_until + :by WHERE :by < 0 AND parks_until > :now - :by",
    """UPDATE runs SET updated_at = min(updated_at + :by, max(updated_at, :now)) WHERE status = 'running'""",
)


def move_deadlines(db: sqlite3.Connection, now: float, jump_s: float) -> None:
    """Move every running deadline and stopwatch by a jump of the wall clock, which now shows `now`."""
    if sum(db.execute(move, {"by": jump_s, "now": now}).rowcount for move in _MOVES):
        running = [run_id for (run_id,) in db.execute("SELECT id FROM runs WHERE status = 'running'")]
        for run_id in running or [None]:
            emit(db, now, events.ClockJumped(run_id=run_id, seconds=jump_s))
