"""Searching the event log, for a screen that lists events of every type in the same few columns."""

import json
import sqlite3
from dataclasses import dataclass

from roundtable.store.events import Event, StepEvent, event_of, last_event_id, not_internal
from roundtable.views.store import Store
from roundtable.workflows.team.step_names import step_title

MAX_EVENTS = 5000
_MAX_WORDS, _MAX_VALUE_CHARS = 20, 300
_ACTOR_KEYS = ("actor_id", "seat", "agent")
_HIDDEN_KEYS = ("sitting", "claim_id", "revision", "attempt", "is_repair", "model")


@dataclass(frozen=True)
class EventView:
    """An event of any type, reduced to the same few fields."""

    id: int
    at: float
    type: str
    status: str  # the status in its data, or else the last part of its type, such as "lost"
    actor: str
    details: list[str]  # its other values in words, with ids last


@dataclass(frozen=True)
class EventMatches:
    """The events that a search has found."""

    events: list[EventView]  # newest first
    cursor: int  # to pass to the next search, which then reads only what is new


def search_events(store: Store, text: str, cursor: int = 0) -> EventMatches:
    """Return the newest events after `cursor` that contain every word of `text`, ignoring case."""
    with store.snapshot() as db:
        return EventMatches(_newest(db, text, MAX_EVENTS, "id > ?", cursor), last_event_id(db))


def events_of_run(store: Store, run_id: str, text: str, before: int, limit: int) -> list[EventView]:
    """Search one run's events in the same way: those before the id `before`, or with 0 all of them."""
    with store.snapshot() as db:
        return _newest(db, text, limit, "run_id = ? AND id < ?", run_id, before or last_event_id(db) + 1)


def _newest(db: sqlite3.Connection, text: str, limit: int, among: str, *values: object) -> list[EventView]:
    words = [json.dumps(word)[1:-1] for word in text.lower().split()[:_MAX_WORDS]]  # escaped as in the JSON
    holding = " AND instr(lower(type || ' ' || coalesce(run_id, '') || ' ' || data), ?)" * len(words)
    query = f"SELECT * FROM events WHERE {among} AND {not_internal()} {holding} ORDER BY id DESC LIMIT ?"
    return [_event_view(db, event_of(row)) for row in db.execute(query, (*values, *words, limit)).fetchall()]


def _event_view(db: sqlite3.Connection, event: Event) -> EventView:
    data = event.data
    if isinstance(event, StepEvent):
        data["name"] = step_title(db, event.name)
    elif task := db.execute("SELECT title FROM tasks WHERE id = ?", (data.get("task_id"),)).fetchone():
        data.setdefault("title", task["title"])
    actor = next(filter(None, [data.pop(key, None) for key in _ACTOR_KEYS]), "")
    keys = [key for key, value in data.items() if value and value != actor and key not in _HIDDEN_KEYS]
    keys.sort(key=lambda key: key.endswith("_id") and key != "resource_id")
    status = str(data.get("status") or event.type.partition(".")[2])
    return EventView(event.id, event.at, event.type, status, actor, [_detail(key, data[key]) for key in keys])


def _detail(key: str, value: object) -> str:
    if key == "seconds":
        return f"{value:.1f}s"
    return f"{value} tokens" if key == "tokens" else str(value)[:_MAX_VALUE_CHARS]
