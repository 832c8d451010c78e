"""The writes that store a message from the user, and its delivery in the middle of a call."""

import re
import shlex
import sqlite3
from typing import NamedTuple

from pydantic import BaseModel

from roundtable.core.errors import ConfigError, Refused
from roundtable.core.text import listing, one_line
from roundtable.journal.messages import record_delivery, roster_of, store_message, user_messages
from roundtable.journal.records import UNFINISHED, Run, find_run
from roundtable.journal.step_commands import StepKey
from roundtable.store.writer import Command

# Every later prompt holds the messages, so both one message and a run's total are limited.
MAX_MESSAGE_CHARS = 20_000
MAX_CHARS_IN_A_RUN = 100_000


class OpenCall(NamedTuple):
    """A model call in flight."""

    seat: str
    step: str
    attempt: int


class Interruption(BaseModel):
    """Tells a seat that one of its calls must read the user's messages now."""

    key: StepKey
    unread: dict[int, str] = {}  # the texts of the messages to that seat, by number


class Stored(NamedTuple):
    """The reply to `AddUserMessage`."""

    number: int
    calls: list[OpenCall]  # those of the message's readers, which began too early to hold it


def require_message(text: str, limit: int = MAX_MESSAGE_CHARS) -> None:
    """Raise `ConfigError` if a message is blank or too long."""
    if not text.strip():
        raise ConfigError("the message is empty", fix="give the text in quotes")
    if len(text) > limit:
        raise ConfigError(f"the message is over the limit of {limit:,} characters", fix="shorten it")


def require_listener(run: Run) -> None:
    """Refuse a message to a run that has stopped, unless it was only interrupted."""
    if run.status in UNFINISHED:
        return
    run.require_not_pruned()
    which = f"--run {shlex.quote(run.id)}"
    state = "has halted" if run.status == "halted" else f"has ended ({run.status})"
    fix = f'`roundtable continue {which} "TEXT"` goes on with it'
    if run.status == "waiting":
        state, fix = "waits at its plan", f'`roundtable continue {which} "TEXT"` has the plan revised'
    elif run.kind == "table":
        fix = f"`roundtable run --resume {which}` goes on with it"
    raise Refused(f"run {run.id} {state}, so no agent would read this; {fix}", code="run_ended")


class AddUserMessage(Command):
    """Store a message for one seat of a run, or for all of them."""

    kind = "run.add_message"
    run_id: str
    text: str
    to: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> Stored:
        if not (run := find_run(db, self.run_id)):
            raise Refused(f"there is no run {self.run_id}", code="not_found")
        self.check(db, run)
        to = None if self.to is None else self._seat_named(db, self.to)
        calls = db.execute(
            """SELECT seat, name, attempt FROM steps
               WHERE run_id = ? AND status = 'open' AND seat = coalesce(?, seat)""",
            (run.id, to),
        ).fetchall()
        return Stored(store_message(db, now, run.id, to, self.text), [OpenCall(*each) for each in calls])

    def _seat_named(self, db: sqlite3.Connection, name: str) -> str:
        """Return the seat that a name stands for. `chair` will do for chair-1, if there is no other."""
        if name in (seats := self.seats(db)):
            return name
        if len(numbered := [each for each in seats if re.fullmatch(rf"{re.escape(name)}-\d+", each)]) == 1:
            return numbered[0]
        known = f"its seats are {listing(seats, 50)}" if seats else "it has none yet, so leave out --to"
        raise ConfigError(f"run {self.run_id} has no seat `{one_line(name, 100)}`", fix=known)

    def check(self, db: sqlite3.Connection, run: Run) -> None:
        """Refuse the message if the run cannot take it."""
        require_listener(run)
        if len(self.text) + sum(len(each.text) for each in user_messages(db, run.id)) > MAX_CHARS_IN_A_RUN:
            raise ConfigError(
                f"the messages to run {run.id} would be over the limit of {MAX_CHARS_IN_A_RUN:,} characters",
                fix="shorten this one",
            )

    def seats(self, db: sqlite3.Connection) -> list[str]:
        """Return the names that `to` may have."""
        return roster_of(db, self.run_id).seats


class RecordSteering(Command):
    """Record that an agent has taken messages in the middle of a call."""

    kind = "run.record_steering"
    key: StepKey
    reader: str
    numbers: list[int]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        record_delivery(db, now, self.key.run_id, self.reader, self.numbers, self.key.name, self.key.attempt)


COMMANDS = (AddUserMessage, RecordSteering)
