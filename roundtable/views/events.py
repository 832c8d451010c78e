"""Following the event log. The events themselves are the typed records of `store.events`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeVar

from roundtable.core.errors import Refused
from roundtable.core.text import one_line
from roundtable.store.events import Event, EventRecord, event_of, events_after, events_of, last_event_id
from roundtable.views.store import Store

E = TypeVar("E", bound=Event)


@dataclass(frozen=True)
class NewEvents:
    """The events that followed a cursor."""

    events: list[Event]  # oldest first
    cursor: int  # to pass to the next call


def latest_cursor(store: Store) -> int:
    """Return a cursor at the end of the log, so that reading from it gives only future events."""
    if not store.exists():
        return 0
    with store.snapshot() as db:
        return last_event_id(db)


def new_events(store: Store, cursor: int, run_id: str | None = None) -> NewEvents:
    """Return the events after `cursor`, of one run or of all."""
    if not store.exists():
        return NewEvents([], cursor)
    with store.snapshot() as db:
        return NewEvents(events_after(db, run_id, cursor), last_event_id(db))


def new_events_of(store: Store, cursor: int, classes: Collection[type[Event]]) -> NewEvents:
    """Return the events after `cursor` that belong to one of `classes`."""
    with store.snapshot() as db:
        return NewEvents(events_of(db, classes, cursor), last_event_id(db))


def latest_of(store: Store, run_id: str, kind: type[E], limit: int) -> list[E]:
    """Return a run's latest events of one class, oldest first."""
    query = "SELECT * FROM events WHERE run_id = ? AND type = ? ORDER BY id DESC LIMIT ?"
    with store.snapshot() as db:
        events = map(event_of, db.execute(query, (run_id, kind.type, limit)).fetchall()[::-1])
    return [event for event in events if isinstance(event, kind)]


def named_event(store: Store, event_id: int) -> Event:
    with store.snapshot() as db:
        if not (row := db.execute("SELECT * FROM events WHERE id = ?", (event_id,)).fetchone()):
            raise Refused(f"there is no event {event_id}", code="not_found")
    return event_of(row)


def describe_event(event: EventRecord) -> str:
    """Return one line that says what happened, to what, and who did it."""
    data = event["data"]
    subject = data.get("resource_id") or data.get("title") or data.get("session_id") or data.get("goal")
    words = [
        event["type"],
        event["actor_id"] and f"by {event['actor_id']}",
        subject,
        event["task_id"] and f"({event['task_id']})",
        *(data.get(key) for key in ("status", "proposal_id", "approval_id", "transaction_id")),
    ]
    reason = f": {data['reason']}" if data.get("reason") else ""
    return one_line(" ".join(filter(None, words)) + reason)
