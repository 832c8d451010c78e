"""Sessions as the store holds them, and what happens to an agent's claims when its session dies."""

import re
import shlex
import sqlite3
from typing import TypedDict, cast

from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import as_record
from roundtable.table.claims import claims_where, mark_as_lost, release_unless_needed
from roundtable.table.records import SessionRecord

STALE_AFTER_S = 120.0
_ID_PLACEHOLDER = re.compile(r"\{\{\s*external_session_id\s*\}\}")


def session_record(row: sqlite3.Row) -> SessionRecord:
    """Return the JSON form of a session's row."""
    record = as_record(row, without=("stale_after_s", "resume_pattern"))
    if row["resume_pattern"] and row["external_session_id"]:
        word = shlex.quote(row["external_session_id"])  # someone will paste this into a shell
        record["resume_command"] = _ID_PLACEHOLDER.sub(lambda _: word, row["resume_pattern"])
    return cast(SessionRecord, record)


def overdue_sessions(db: sqlite3.Connection, now: float) -> list[sqlite3.Row]:
    """Return the sessions that have missed their heartbeat and are not yet marked as stale."""
    return db.execute("SELECT * FROM sessions WHERE stale_at <= ? ORDER BY stale_at", (now,)).fetchall()


def is_alive(db: sqlite3.Connection, agent_id: str) -> bool:
    """Return whether an agent has a living session. Only a living session has a `stale_at`."""
    query = "SELECT 1 FROM sessions WHERE agent_id = ? AND stale_at IS NOT NULL"
    return bool(db.execute(query, (agent_id,)).fetchone())


def has_died(db: sqlite3.Connection, agent_id: str) -> bool:
    """Return whether an agent once had a session and now has no living one."""
    had_one = db.execute("SELECT 1 FROM sessions WHERE agent_id = ?", (agent_id,)).fetchone()
    return bool(had_one) and not is_alive(db, agent_id)


class _EventFields(TypedDict):
    run_id: str | None
    actor_id: str
    session_id: str


def event_fields(session: sqlite3.Row) -> _EventFields:
    """Return the fields that every event about this session has."""
    return {"run_id": session["run_id"], "actor_id": session["agent_id"], "session_id": session["id"]}


def close_session(
    db: sqlite3.Connection, now: float, session: sqlite3.Row, status: str, *, release_all: bool = False
) -> None:
    """Mark a session as stale or ended, and release or keep each of its claims by its `resume_policy`.

    A stale session may come back. Any other status is final.
    """
    is_over = status != "stale"
    db.execute(
        "UPDATE sessions SET status = ?, stale_at = NULL, ended_at = ? WHERE id = ?",
        (status, now if is_over else None, session["id"]),
    )
    event_class = events.SessionEnded if is_over else events.SessionStale
    emit(db, now, event_class(**event_fields(session), status=status))
    held = claims_where(db, "session_id = ? AND status IN ('active', 'suspended')", session["id"])
    if not is_alive(db, session["agent_id"]):
        unbound = "agent_id = ? AND status IN ('active', 'suspended') AND +session_id IS NULL"
        held += claims_where(db, unbound, session["agent_id"])
    reason = f"its session {'ended' if is_over else 'went stale'}"
    for claim in held:
        should_release = release_all or claim.resume_policy == "release"
        if not (should_release and release_unless_needed(db, now, claim, reason)):
            query = "UPDATE claims SET expires_at = min(expires_at, ? + ttl_seconds) WHERE id = ?"
            db.execute(query, (now, claim.id))
        elif status in ("stale", "lost"):  # the agent did not ask for this
            mark_as_lost(db, claim)


def claim_expiry(db: sqlite3.Connection, now: float, ttl_seconds: float, session_id: str | None) -> float:
    """Return when a claim that is granted or renewed now will expire.

    A session's claim lasts at least until the session would go stale, however short its TTL.
    """
    row = session_id and db.execute("SELECT stale_at FROM sessions WHERE id = ?", (session_id,)).fetchone()
    return max(now + ttl_seconds, (row and row["stale_at"]) or 0)
