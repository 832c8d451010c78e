"""The event log. An event commits with the change that it tells of; its id is a reader's cursor."""

import json
import sqlite3
from collections.abc import Collection
from typing import Any, NamedTuple


class Event(NamedTuple):
    id: int
    at: float
    run_id: str | None
    type: str
    data: dict[str, Any]


def emit(db: sqlite3.Connection, now: float, run_id: str | None, type: str, **data: Any) -> int:
    """Returns its id."""
    query = "INSERT INTO events (at, run_id, type, data) VALUES (?, ?, ?, ?)"
    return db.execute(query, (now, run_id, type, json.dumps(data))).lastrowid or 0


def events_after(db: sqlite3.Connection, run_id: str | None, cursor: int) -> list[Event]:
    """Of one run, or of all."""
    only = "AND run_id = :run_id" if run_id else ""
    rows = db.execute(
        f"SELECT id, at, run_id, type, data FROM events WHERE id > :cursor {only} ORDER BY id",
        {"cursor": cursor, "run_id": run_id},
    )
    return [Event(id, at, run, type, json.loads(data)) for id, at, run, type, data in rows]


def events_of(db: sqlite3.Connection, types: Collection[str], cursor: int) -> list[Event]:
    rows = db.execute(
        """SELECT id, at, run_id, type, data FROM events
           WHERE id > ? AND type IN (SELECT value FROM json_each(?)) ORDER BY id""",
        (cursor, json.dumps(list(types))),
    )
    return [Event(id, at, run, type, json.loads(data)) for id, at, run, type, data in rows]


def last_event_id(db: sqlite3.Connection, run_id: str | None = None) -> int:
    only = "WHERE run_id = :run_id" if run_id else ""
    return db.execute(f"SELECT max(id) FROM events {only}", {"run_id": run_id}).fetchone()[0] or 0


def last_event_ids(db: sqlite3.Connection, run_ids: Collection[str | None]) -> dict[str | None, int]:
    """Of many runs in one query. None stands for all runs."""
    rows = db.execute(
        """SELECT value, iif(value != '', (SELECT max(id) FROM events WHERE run_id = value),
           (SELECT max(id) FROM events)) FROM json_each(?)""",
        (json.dumps(list(run_ids)),),
    )
    return {run_id: last or 0 for run_id, last in rows}
