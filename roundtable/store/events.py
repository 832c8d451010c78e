"""The event log. An event commits with the change that it tells of; its id is a reader's cursor."""

import json
import sqlite3
from typing import Any, NamedTuple


class Event(NamedTuple):
    id: int
    at: float
    type: str
    data: dict[str, Any]


def emit(db: sqlite3.Connection, now: float, run_id: str, type: str, **data: Any) -> None:
    db.execute(
        "INSERT INTO events (at, run_id, type, data) VALUES (?, ?, ?, ?)",
        (now, run_id, type, json.dumps(data)),
    )


def events_after(db: sqlite3.Connection, run_id: str, cursor: int) -> list[Event]:
    rows = db.execute(
        "SELECT id, at, type, data FROM events WHERE run_id = ? AND id > ? ORDER BY id", (run_id, cursor)
    )
    return [Event(row["id"], row["at"], row["type"], json.loads(row["data"])) for row in rows]


def last_event_id(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0])
