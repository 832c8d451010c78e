"""What the user says to a run while it works, and which of its seats have read that.

A message is added to a prompt after the prompt's hash is taken, so it never changes what a step is known by.
"""

import sqlite3
from typing import NamedTuple

from pydantic import BaseModel, field_serializer

from roundtable.core.text import one_line
from roundtable.store import events, texts
from roundtable.store.events import emit
from roundtable.store.rows import timestamp

# A call that failed before the model had answered anything, as in an outage, does not count as a reading.
_READINGS = """deliveries LEFT JOIN steps USING (run_id, name, attempt)
               WHERE run_id = ? AND (name IS NULL OR status IN ('open', 'done') OR output_tokens > 0)"""


class Roster(BaseModel):
    """The seats that a run's messages can be sent to."""

    seats: list[str] = []
    authors: list[str] = []  # those that make the work: a plan, a change or an argument
    judges: list[str] = []  # those that are also shown what an author was told


class UserMessage(BaseModel):
    """One message from the user. The field names are the keys of the public JSON output."""

    number: int  # from 1, in each run
    to: str | None  # None for every seat
    text: str
    sent_at: float
    read_by: list[str]  # in the order in which they first had it
    is_read: bool  # by the seat that it names, or else by an author

    @field_serializer("sent_at", when_used="json")
    def _as_timestamp(self, moment: float) -> str:
        return timestamp(moment)


class Delivery(NamedTuple):
    """The messages in one call's prompt."""

    reader: str  # the seat, unless the call only borrows a seat's provider
    numbers: list[int]
    known: int  # how many messages the run had when the prompt was built


def roster_of(db: sqlite3.Connection, run_id: str) -> Roster:
    """Return a run's seats as of its last start or resume. It is empty if no runner has stored them."""
    (stored,) = db.execute("SELECT roster FROM runs WHERE id = ?", (run_id,)).fetchone()
    return Roster.model_validate_json(stored)


def message_count(db: sqlite3.Connection, run_id: str) -> int:
    return int(db.execute("SELECT count(*) FROM messages WHERE run_id = ?", (run_id,)).fetchone()[0])


def user_messages(db: sqlite3.Connection, run_id: str) -> list[UserMessage]:
    """Return a run's messages, oldest first."""
    rows = db.execute("SELECT * FROM messages WHERE run_id = ? ORDER BY number", (run_id,)).fetchall()
    if not rows:
        return []
    readers: dict[int, list[str]] = {row["number"]: [] for row in rows}
    query = f"SELECT number, reader FROM {_READINGS} GROUP BY number, reader ORDER BY min(deliveries.rowid)"
    for number, reader in db.execute(query, (run_id,)):
        readers[number].append(reader)
    authors = roster_of(db, run_id).authors

    def is_read(row: sqlite3.Row) -> bool:
        meant_for = [row["seat"]] if row["seat"] else authors
        return any(reader in meant_for or not meant_for for reader in readers[row["number"]])

    return [
        UserMessage(
            number=row["number"],
            to=row["seat"],
            text=texts.text(db, row["text"]),
            sent_at=row["created_at"],
            read_by=readers[row["number"]],
            is_read=is_read(row),
        )
        for row in rows
    ]


def messages_for(db: sqlite3.Connection, run_id: str, reader: str) -> list[UserMessage]:
    """Return the messages that a seat's next prompt holds.

    They are those to it or to every seat and, for a judge, those that an author has read.
    """
    roster = roster_of(db, run_id)
    overheard = roster.authors if reader in roster.judges else []
    return [
        each
        for each in user_messages(db, run_id)
        if each.to in (None, reader) or (each.to in overheard and each.is_read)
    ]


def store_message(db: sqlite3.Connection, now: float, run_id: str, to: str | None, text: str) -> int:
    """Store a message, and return its number."""
    number = message_count(db, run_id) + 1
    db.execute(
        "INSERT INTO messages VALUES (?, ?, ?, ?, ?)", (run_id, number, to, texts.intern(db, text), now)
    )
    emit(db, now, events.MessageSent(run_id=run_id, number=number, to=to, excerpt=one_line(text[:1000], 100)))
    return number


def is_behind(db: sqlite3.Connection, run_id: str, delivery: Delivery) -> bool:
    """Return whether a message for a call's reader has come since the call's prompt was built."""
    query = "SELECT 1 FROM messages WHERE run_id = ?1 AND number > ?2 AND coalesce(seat, ?3) = ?3"
    return bool(db.execute(query, (run_id, delivery.known, delivery.reader)).fetchone())


def record_delivery(
    db: sqlite3.Connection,
    now: float,
    run_id: str,
    reader: str,
    numbers: list[int],
    step: str | None = None,
    attempt: int | None = None,
) -> None:
    """Record that a reader has been given messages: in an attempt's prompt, or else in a tool's result."""
    for number in numbers:
        earlier = db.execute(
            """SELECT status FROM deliveries LEFT JOIN steps USING (run_id, name, attempt)
               WHERE run_id = ? AND number = ? AND reader = ?""",
            (run_id, number, reader),
        ).fetchall()
        if not any(status in ("done", None) for (status,) in earlier):
            db.execute(
                "INSERT INTO deliveries VALUES (?, ?, ?, ?, ?)", (run_id, number, reader, step, attempt)
            )
        if not earlier:
            emit(db, now, events.MessageDelivered(run_id=run_id, number=number, seat=reader, step=step))
