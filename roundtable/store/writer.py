"""Group commit: many commands in one transaction, a savepoint to each."""

import contextlib
import functools
import json
import sqlite3
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, TypeAdapter

from roundtable.core.errors import Refused, RoundtableError, StoreError
from roundtable.store.database import Watched, explained, open_for_writing
from roundtable.store.events import StoreChanged, emit, last_event_id, last_event_ids

REMEMBER_REPLIES_S = 24 * 3600
_OF_ONE_COMMAND = (sqlite3.IntegrityError, sqlite3.DataError, sqlite3.ProgrammingError)


class NotYet(Refused):
    """A command has to wait for something that another holds. It is tried again after each commit."""

    def __init__(self) -> None:
        super().__init__("no slot is free", code="no_free_slot")


class Command(BaseModel):
    """One write. `apply` checks its invariants, changes rows, adds its event and returns the reply."""

    model_config = ConfigDict(hide_input_in_errors=True)
    kind: ClassVar[str]
    # The one exception to "every write emits an event". A heartbeat only moves deadlines and comes every few
    # seconds from each session, so an event for it would fill the log and wake every watcher for nothing.
    is_heartbeat: ClassVar[bool] = False

    @property
    def queue_key(self) -> str | None:
        """Of a command that may raise `NotYet`. A later one with the same place takes it over."""
        return None

    def apply(self, db: sqlite3.Connection, now: float) -> object:
        """Check the invariants, change rows, emit events and return the reply, in the writer's transaction.

        Callers of `rpc.write` get the annotated return type: plain JSON data, a named tuple or a model.
        """
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def parse_reply(self, stored: object) -> object:
        """Turn a reply's JSON form, in which it is stored and sent, back into the return type of `apply`."""
        adapter = _reply_adapter(type(self))
        return adapter.validate_python(stored) if adapter else stored


class Writer:
    def __init__(self, path: Path) -> None:
        self._path, self._file = path, Watched(path)
        self._db: sqlite3.Connection | None = None
        self._next_pruning = 0.0

    def commit(self, batch: Sequence[tuple[str, Command]]) -> list[Any]:
        """For each (request id, command), its reply or its error. Replies are durable when this returns."""
        try:
            with explained(self._path):
                self._db = db = self._db or open_for_writing(self._path)
                self._file.require_unchanged()
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    now = time.time()
                    self._prune(db, now)
                    return [_apply_once(db, request_id, command, now) for request_id, command in batch]
        except StoreError as error:
            return [error] * len(batch)

    def last_event_ids(self, run_ids: Collection[str | None]) -> dict[str | None, int]:
        with contextlib.suppress(StoreError), explained(self._path):  # each write reports a broken file
            return last_event_ids(self._db, run_ids) if self._db and run_ids else {}
        return {}

    def _prune(self, db: sqlite3.Connection, now: float) -> None:
        if now > self._next_pruning:
            self._next_pruning = now + 3600
            db.execute("DELETE FROM commands WHERE at < ?", (now - REMEMBER_REPLIES_S,))

    def close(self) -> None:
        if self._db:
            with contextlib.suppress(sqlite3.Error):  # closing leaves the log if a reader has the file open
                self._db.executescript("PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE)")
            self._db.close()


def reply_to(db: sqlite3.Connection, request_id: str) -> Any:
    """For one who prepares a command at some cost, and can tell that it has been written already."""
    first = db.execute("SELECT reply FROM commands WHERE request_id = ?", (request_id,)).fetchone()
    return first and json.loads(first["reply"])


def _apply_once(db: sqlite3.Connection, request_id: str, command: Command, now: float) -> Any:
    if first := db.execute("SELECT reply FROM commands WHERE request_id = ?", (request_id,)).fetchone():
        return json.loads(first["reply"])
    db.execute("SAVEPOINT command")
    try:
        outcome = _apply_with_event(db, command, now)
        db.execute("INSERT INTO commands VALUES (?, ?, ?)", (request_id, now, json.dumps(outcome)))
    except Exception as error:  # a crash would come again with each retry, and take the whole batch along
        if isinstance(error, sqlite3.DatabaseError) and not isinstance(error, _OF_ONE_COMMAND):
            raise
        db.execute("ROLLBACK TO command")
        outcome = error
        if not isinstance(error, RoundtableError):
            outcome = Refused(f"{command.kind}: {error}", code="invalid_command")
    db.execute("RELEASE command")
    return outcome


def _apply_with_event(db: sqlite3.Connection, command: Command, now: float) -> Any:
    """Apply a command, make sure that it emits an event if it changes a row, and return its reply as JSON."""
    changes_before, event_before = db.total_changes, last_event_id(db)
    reply = command.apply(db, now)
    if db.total_changes > changes_before and not command.is_heartbeat and last_event_id(db) == event_before:
        emit(db, now, StoreChanged(run_id=getattr(command, "run_id", None), command=command.kind))
    return reply.model_dump(mode="json") if isinstance(reply, BaseModel) else reply


@functools.cache
def _reply_adapter(command_class: type[Command]) -> TypeAdapter[object] | None:
    """Return a parser for a command's reply, or None if the reply is plain JSON data and needs none."""
    reply_type = command_class.apply.__annotations__["return"]
    is_a_class = isinstance(reply_type, type) and issubclass(reply_type, BaseModel | tuple)
    return TypeAdapter(reply_type) if is_a_class else None
