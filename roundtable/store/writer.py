"""The store's only writer, and the base class of the commands that it applies.

Many commands share one transaction, and a refusal undoes only that command. Most refusals come before any
change, and a savepoint copies every page that its command changes. So a batch is first applied with none, and
again with one for each command if a command fails halfway.
"""

import contextlib
import functools
import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, TypeAdapter

from roundtable.core.errors import Bug, Refused, RoundtableError, StoreError
from roundtable.store.clock_jumps import MIN_JUMP_S, move_deadlines
from roundtable.store.database import Watched, as_store_errors, open_for_writing
from roundtable.store.events import Event, StoreChanged, emit, events_after, last_event_id, last_event_ids
from roundtable.store.reserve import Reserve
from roundtable_supervisor.clock import awake_time

KEEP_REPLIES_S = 24 * 3600
FORGET_EVERY_S = 3600
# What SQLite raises for a value that breaks a constraint, is too large, or is not valid text.
_UNSTORABLE = (sqlite3.IntegrityError, sqlite3.DataError, OverflowError, UnicodeEncodeError)


class NotYet(Refused):
    """Raised by a command that must wait for calls in progress, which hold the slots or budget it needs.

    The command stays in the slot queue, and is tried again after each commit.
    """

    def __init__(self) -> None:
        super().__init__("no slot is free", code="no_free_slot")


class Command(BaseModel):
    """One write to the store. A subclass has a unique `kind`, its arguments as fields, and an `apply`."""

    model_config = ConfigDict(hide_input_in_errors=True)
    kind: ClassVar[str]
    # The one exception to "every write emits an event". A heartbeat only moves deadlines and comes every few
    # seconds from each session, so an event for it would fill the log and wake every watcher for nothing.
    is_heartbeat: ClassVar[bool] = False
    shrinks_the_file: ClassVar[bool] = False  # which takes effect only at a checkpoint, so one follows

    @property
    def queue_key(self) -> str | None:
        """The command's key in the slot queue, or None if it never raises `NotYet`.

        A later command with the same key takes this command's place in the queue.
        """
        return None

    def apply(self, db: sqlite3.Connection, now: float) -> object:
        """Check the invariants, change rows, emit events and return the reply, in the writer's transaction.

        It may be undone and called again, so it must have no effect outside the store.
        Callers of `rpc.write` get the annotated return type: plain JSON data, a named tuple or a model.
        """
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def parse_reply(self, stored: object) -> object:
        """Turn a reply's JSON form, in which it is stored and sent, back into the return type of `apply`."""
        adapter = _reply_adapter(type(self))
        return adapter.validate_python(stored) if adapter else stored


Batch = Sequence[tuple[str, Command]]  # each command with its request id


class Writer:
    """Applies batches of commands to the SQLite file, each request id at most once."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, Watched(path)
        self._db: sqlite3.Connection | None = None
        self._next_forgetting = 0.0
        self._clock_lead = time.time() - awake_time()  # as it was when the deadlines were last right
        self._reserve = Reserve(path.parent)
        self._failing_since = 0.0
        self.disk_problem = ""  # why the disk has taken no write since then, if that is so

    def commit(self, batch: Batch, deferred: Mapping[str, Batch] = {}) -> list[Any]:
        """Apply a batch in one transaction, and return each command's JSON reply or error.

        The changes are durable when this returns. A command that raised an unexpected exception is undone,
        and its error is a `Bug`, which the caller should report.

        `deferred` holds, by request id, the writes that came with a command. They go ahead of the whole
        batch. If one fails, its command is not applied, and gets that error.
        """
        try:
            outcomes = self._commit(batch, deferred)
        except StoreError as error:
            if error.code == "disk_full":
                if self._reserve.give_up():
                    return self.commit(batch, deferred)
                self._failing_since = self._failing_since if self.disk_problem else awake_time()
                self.disk_problem = str(error)
            return [error] * len(batch)
        self.disk_problem = ""
        self._reserve.take()
        if any(command.shrinks_the_file for _, command in batch):
            self._checkpoint()
        return outcomes

    def _commit(self, batch: Batch, deferred: Mapping[str, Batch]) -> list[Any]:
        with contextlib.suppress(_HalfApplied):
            return self._transact(batch, deferred, with_savepoints=False)
        return self._transact(batch, deferred, with_savepoints=True)

    def _transact(self, batch: Batch, deferred: Mapping[str, Batch], *, with_savepoints: bool) -> list[Any]:
        with as_store_errors(self._path):
            self._db = db = self._db or open_for_writing(self._path)
            self._file.require_unchanged()
            with db:
                db.execute("BEGIN IMMEDIATE")
                now, jump_s = self._read_clock()
                # While nothing could be written, nobody could work or renew a claim either.
                blocked_s = awake_time() - self._failing_since if self.disk_problem else 0
                if jump_s or blocked_s:
                    move_deadlines(db, now, jump_s + blocked_s)
                    self._next_forgetting = now + FORGET_EVERY_S  # callers may be about to ask again
                self._forget_old_replies(db, now)
                apply = functools.partial(_apply_once, db, now=now, in_savepoint=with_savepoints)
                errors = {id: _first_error(starmap(apply, writes)) for id, writes in deferred.items()}
                outcomes = [errors.get(id) or apply(id, command) for id, command in batch]
            self._clock_lead += jump_s
            return outcomes

    def has_clock_jumped(self) -> bool:
        """Return whether the next commit, even an empty one, will move the store's deadlines."""
        return bool(self._read_clock()[1])

    def _read_clock(self) -> tuple[float, float]:
        """Return the wall-clock time, and how far that clock has jumped since the deadlines were right."""
        now = time.time()
        jump_s = now - awake_time() - self._clock_lead
        if abs(jump_s) >= MIN_JUMP_S:
            return now, jump_s
        self._clock_lead += jump_s  # small delays must not add up to a jump
        return now, 0.0

    def last_event_ids(self, run_ids: Collection[str | None]) -> dict[str | None, int]:
        """Return the id of each run's newest event, or an empty dict if the store cannot be read."""
        with contextlib.suppress(StoreError), as_store_errors(self._path):  # a write reports a broken file
            return last_event_ids(self._db, run_ids) if self._db and run_ids else {}
        return {}

    def events_after(self, cursor: int) -> list[Event]:
        """Return every run's events after `cursor`, or none if the store cannot be read."""
        with contextlib.suppress(StoreError), as_store_errors(self._path):
            return events_after(self._db, None, cursor) if self._db else []
        return []

    def _forget_old_replies(self, db: sqlite3.Connection, now: float) -> None:
        """Delete the stored replies that are too old to be asked for again, at most once an hour."""
        if now > self._next_forgetting:
            self._next_forgetting = now + FORGET_EVERY_S
            db.execute("DELETE FROM commands WHERE at < ?", (now - KEEP_REPLIES_S,))

    def _checkpoint(self) -> None:
        """Move the write-ahead log into the file and empty it, unless that means a long wait for a reader."""
        assert self._db
        with contextlib.suppress(sqlite3.Error):
            (usual_ms,) = self._db.execute("PRAGMA busy_timeout").fetchone()
            try:
                self._db.executescript("PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {usual_ms}")

    def close(self) -> None:
        self._reserve.give_up()
        if self._db:
            self._checkpoint()  # closing alone keeps the log if a reader is open
            self._db.close()


def stored_reply(db: sqlite3.Connection, request_id: str) -> Any:
    """Return the stored JSON reply to a request id, or None if no such command has been applied.

    It lets a caller skip the costly preparation of a command that is only being retried.
    """
    first = db.execute("SELECT reply FROM commands WHERE request_id = ?", (request_id,)).fetchone()
    return first and json.loads(first["reply"])


class _HalfApplied(Exception):
    """A command failed after it had changed rows, and has no savepoint to go back to."""


def _apply_once(
    db: sqlite3.Connection, request_id: str, command: Command, now: float, *, in_savepoint: bool
) -> Any:
    """Return a command's reply or error, or the first reply if its request id has been applied before."""
    if first := db.execute("SELECT reply FROM commands WHERE request_id = ?", (request_id,)).fetchone():
        return json.loads(first["reply"])
    changes_before = db.total_changes
    if in_savepoint:
        db.execute("SAVEPOINT command")
    try:
        outcome = _apply_with_event(db, command, now)
        db.execute("INSERT INTO commands VALUES (?, ?, ?)", (request_id, now, json.dumps(outcome)))
    except Exception as error:  # a crash would recur at each retry, and fail the whole batch
        if _is_about_the_file(error):
            raise
        if in_savepoint:
            db.execute("ROLLBACK TO command")
        elif db.total_changes > changes_before:
            raise _HalfApplied from None
        outcome = _error_for_caller(command, error)
    if in_savepoint:
        db.execute("RELEASE command")
    return outcome


def _first_error(outcomes: Iterable[Any]) -> RoundtableError | None:
    return next((each for each in outcomes if isinstance(each, RoundtableError)), None)


def _is_about_the_file(error: Exception) -> bool:
    """Return whether SQLite failed for a reason, such as a full disk, that is not the command's own."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF  # SQLITE_ERROR: wrong SQL
    return code != sqlite3.SQLITE_ERROR and not isinstance(error, _UNSTORABLE)


def _error_for_caller(command: Command, error: Exception) -> RoundtableError:
    if isinstance(error, RoundtableError):
        return error
    if isinstance(error, _UNSTORABLE):
        return Refused(f"{command.kind}: {error}", code="invalid_command")
    return Bug.in_request(command.kind, error)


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
