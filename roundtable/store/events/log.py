"""Appending to the event log and reading it."""

import json
import sqlite3
from collections.abc import Collection
from typing import Any, TypedDict, TypeVar, cast

from roundtable.store.events.base import CATALOGUE, Event
from roundtable.store.rows import timestamp

__all__ = [
    "EventRecord",
    "emit",
    "event_of",
    "event_record",
    "events_after",
    "events_of",
    "last_event_id",
    "last_event_ids",
    "not_internal",
]

E = TypeVar("E", bound=Event)


class EventRecord(TypedDict):
    """An event as `watch` and briefings return it in JSON."""

    id: int
    type: str
    run_id: str | None
    actor_id: str | None
    task_id: str | None
    at: str
    data: dict[str, Any]  # the event's remaining fields


def emit(db: sqlite3.Connection, now: float, event: Event) -> int:
    """Append an event to the log, and return its id."""
    query = "INSERT INTO events (at, run_id, type, data) VALUES (?, ?, ?, ?)"
    return db.execute(query, (now, event.run_id, event.type, json.dumps(event.data))).lastrowid or 0


def event_of(row: sqlite3.Row) -> Event:
    """Return the typed event for a row of the `events` table."""
    return Event.parse(row["id"], row["at"], row["run_id"], row["type"], json.loads(row["data"]))


def event_record(event: Event) -> EventRecord:
    """Return the JSON form of a stored event."""
    data = event.data
    return {
        "id": event.id,
        "type": event.type,
        "run_id": event.run_id,
        "actor_id": data.pop("actor_id", None),
        "task_id": data.pop("task_id", None),
        "at": timestamp(event.at),
        "data": data,
    }


def events_after(db: sqlite3.Connection, run_id: str | None, cursor: int) -> list[Event]:
    """Return the events after `cursor`, oldest first: those of one run, or all if `run_id` is None."""
    only = "AND run_id = :run_id" if run_id else ""
    query = f"SELECT * FROM events WHERE id > :cursor {only} ORDER BY id"
    return [event_of(row) for row in db.execute(query, {"cursor": cursor, "run_id": run_id})]


def events_of(db: sqlite3.Connection, classes: Collection[type[E]], cursor: int) -> list[E]:
    """Return the events of the given classes after `cursor`, oldest first."""
    query = "SELECT * FROM events WHERE id > ? AND type IN (SELECT value FROM json_each(?)) ORDER BY id"
    rows = db.execute(query, (cursor, json.dumps([each.type for each in classes])))
    return [cast(E, event) for event in map(event_of, rows) if type(event) in classes]


def not_internal() -> str:
    """Return an SQL condition on the `events` table that leaves out internal events."""
    internal = ", ".join(f"'{name}'" for name, each in CATALOGUE.items() if each.is_internal)
    return f"type NOT IN ({internal})"


def last_event_id(db: sqlite3.Connection, run_id: str | None = None) -> int:
    """Return the id of the newest event, of one run or of all, or 0 if there is none."""
    only = "WHERE run_id = :run_id" if run_id else ""
    return db.execute(f"SELECT max(id) FROM events {only}", {"run_id": run_id}).fetchone()[0] or 0


def last_event_ids(db: sqlite3.Connection, run_ids: Collection[str | None]) -> dict[str | None, int]:
    """Return `last_event_id` for many runs in one query. None stands for all runs."""
    rows = db.execute(
        """SELECT value, iif(value != '', (SELECT max(id) FROM events WHERE run_id = value),
           (SELECT max(id) FROM events)) FROM json_each(?)""",
        (json.dumps(list(run_ids)),),
    )
    return {run_id: last or 0 for run_id, last in rows}
