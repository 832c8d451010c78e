"""A store's newest runs and events as a bundle shows them: what happened and when, but not what was said."""

import sqlite3
from pathlib import Path
from typing import Any

from roundtable.core.errors import StoreError
from roundtable.doctor.bundle.words import name_only
from roundtable.journal.records import attempts_at
from roundtable.store import events
from roundtable.store.database import Reader
from roundtable.store.rows import timestamp

MAX_RUNS, MAX_EVENTS = 20, 500
_NAMES = {"name", "seat", "provider", "model", "status", "level", "phase", "kind", "command", "actor_id"}
_NUMBERS = {"attempt", "seconds", "tokens", "is_repair", "round", "part", "cycles", "revision", "tries"}


def history(database: Path) -> dict[str, Any]:
    """Return a store's state and, if it can be read, its newest runs and events, oldest first."""
    try:
        if not (reader := Reader(database)).has_tables():
            return {"state": "missing"}
        with reader.snapshot() as db:
            runs = db.execute("SELECT id, kind, status FROM runs ORDER BY rowid DESC LIMIT ?", (MAX_RUNS,))
            rows = db.execute("SELECT * FROM events ORDER BY id DESC LIMIT ?", (MAX_EVENTS,))
            return {
                "state": "read",
                "runs": [{key: name_only(value) for key, value in dict(run).items()} for run in runs][::-1],
                "events": [_shown(db, events.event_of(row)) for row in reversed(rows.fetchall())],
            }
    except (StoreError, sqlite3.Error, OSError, ValueError):  # ValueError: a damaged row
        return {"state": "unreadable"}


def _shown(db: sqlite3.Connection, event: events.Event) -> dict[str, Any]:
    shown: dict[str, Any] = {"at": timestamp(event.at), "type": name_only(event.type)}
    if event.run_id:
        shown["run_id"] = name_only(event.run_id)
    for key, value in event.data.items():
        if key in _NAMES and value is not None:
            shown[key] = name_only(value)
        elif key in _NUMBERS and isinstance(value, int | float):
            shown[key] = value
    if isinstance(event, events.RunPaused | events.PauseEnded):
        shown |= {"code": name_only(event.code), "provider": event.subject and name_only(event.subject)}
    if isinstance(event, events.StepEnded) and event.status == "failed" and event.run_id:
        for attempt in attempts_at(db, event.run_id, event.name):
            if attempt.attempt == event.attempt and attempt.failure:
                shown["failure"] = attempt.failure.code or attempt.failure.kind
    return shown
