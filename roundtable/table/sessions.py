"""Sessions as the store holds them, and what becomes of an agent's claims when its session dies."""

import re
import shlex
import sqlite3
from typing import TypedDict, cast

from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import as_record
from roundtable.table.claims import claims_where, release_unless_needed
from roundtable.table.records import (
    SessionRecord,
)

STALE_AFTER_S = 120.0
_PLACE_FOR_THE_ID = re.compile(r"\{\{\s*external_session_id\s*\}\}")


def session_record(row: sqlite3.Row) -> SessionRecord:
    record = as_record(row, without=("stale_after_s", "resume_pattern"))
    if row["resume_pattern"] and row["external_session_id"]:
        word = shlex.quote(row["external_session_id"])  # someone will paste this into a shell
        record["resume_command"] = _PLACE_FOR_THE_ID.sub(lambda _: word, row["resume_pattern"])
    return cast(SessionRecord, record)


def silent(db: sqlite3.Connection, now: float) -> list[sqlite3.Row]:
    """Those that count as alive, and have missed their heartbeat. Only the living have a `stale_at`."""
    return db.execute("SELECT * FROM sessions WHERE stale_at <= ? ORDER BY stale_at", (now,)).fetchall()


def is_alive(db: sqlite3.Connection, agent_id: str) -> bool:
    query = "SELECT 1 FROM sessions WHERE agent_id = ? AND stale_at IS NOT NULL"
    return bool(db.execute(query, (agent_id,)).fetchone())


def has_died(db: sqlite3.Connection, agent_id: str) -> bool:
    """An agent that never had a session has not."""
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
    """Apply each claim's resume policy. A stale session may come back; any other status is its end."""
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
        is_given_up = release_all or claim.resume_policy == "release"
        if not (is_given_up and release_unless_needed(db, now, claim, reason)):
            query = "UPDATE claims SET expires_at = min(expires_at, ? + ttl_seconds) WHERE id = ?"
            db.execute(query, (now, claim.id))


def lease(db: sqlite3.Connection, now: float, ttl_seconds: float, session_id: str | None) -> float:
    """When a claim runs out. A bridge's claim outlasts its next heartbeat, however short its TTL."""
    row = session_id and db.execute("SELECT stale_at FROM sessions WHERE id = ?", (session_id,)).fetchone()
    return max(now + ttl_seconds, (row and row["stale_at"]) or 0)
