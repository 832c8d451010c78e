"""The sessions by which agents show that they are at the table."""

from roundtable.store.rows import select_rows
from roundtable.table.records import SessionRecord
from roundtable.table.sessions import session_record
from roundtable.views.store import Store


def listed_sessions(store: Store) -> list[SessionRecord]:
    """Return every session, living or not, oldest first."""
    with store.snapshot() as db:
        return [session_record(row) for row in select_rows(db, "sessions", {})]
