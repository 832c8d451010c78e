"""The writes of a debate. Each checks its invariants inside the writer's transaction."""

import json
import sqlite3

from roundtable.config.schema import Budget
from roundtable.core.errors import Refused
from roundtable.journal.message_commands import AddUserMessage, Stored
from roundtable.journal.records import UNFINISHED, Run
from roundtable.journal.run_commands import AcquireRun, EpochCommand, add_run, begin_epoch, require_current
from roundtable.store import events, texts
from roundtable.store.events import emit
from roundtable.store.writer import Command
from roundtable.workflows.debate.records import (
    INTERJECTION,
    Debate,
    DebateParams,
    Message,
    Phase,
    find_debate,
)

RETRY_WINDOW_S = 3600
EXPLICIT = "id:"  # starts the hash of a call that brought a request_id


def debate_of_earlier_call(db: sqlite3.Connection, request: str, now: float) -> str | None:
    """Return the id of the debate that this tool call is a retry of, or None if it is a new call.

    `request` is the call's hash. A call with a `request_id` always matches its earlier debate. Any other
    matches only an unfinished or recent one whose result was never delivered.
    """
    row = db.execute(
        """SELECT id FROM debates JOIN runs ON id = run_id WHERE request = :request AND (:explicit OR (
               NOT collected AND status != 'cancelled'
               AND (status IN ('running', 'interrupted') OR updated_at > :since)))
           ORDER BY runs.rowid DESC""",
        {"request": request, "explicit": request.startswith(EXPLICIT), "since": now - RETRY_WINDOW_S},
    ).fetchone()
    return str(row["id"]) if row else None


class OpenDebate(Command):
    """Begin a debate or an extension, and reply with its id.

    A retried tool call gets the id of the debate that it began the first time.
    """

    kind = "debate.open"
    run_id: str
    params: DebateParams
    prompt: str
    budget: Budget
    request: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> str:
        if self.request and (earlier := debate_of_earlier_call(db, self.request, now)):
            return earlier
        params, debate = self.params, find_debate(db, self.run_id)
        if debate and (debate.run.status in UNFINISHED or debate.params.part != params.part - 1):
            raise Refused(
                f"{self.run_id} is still running; extend it once it has ended", code="run_still_running"
            )
        if debate:
            _reopen(db, debate, self.budget, now)
        else:
            add_run(db, self.run_id, "debate", "", self.budget, {}, now)
        db.execute(
            """INSERT INTO debates VALUES (?, ?, ?, 'debating', ?, 0) ON CONFLICT DO UPDATE SET
               agenda = excluded.agenda, round = excluded.round, request = excluded.request""",
            (self.run_id, params.model_dump_json(), params.first_round, self.request),
        )
        topic = Message(key=f"topic-{params.part}", kind="topic", round=params.first_round, text=self.prompt)
        _add_message(db, self.run_id, topic)
        _append_pending(db, self.run_id, now)
        about = params.model_dump(include={"part", "title", "agents"})
        emit(db, now, events.DebateOpened(run_id=self.run_id, **about))
        return self.run_id


class ResumeDebate(Command):
    """Reopen a debate that was stopped before it concluded."""

    kind = "debate.resume"
    run_id: str
    budget: Budget

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        debate = _existing(db, self.run_id)
        if debate.run.status == "succeeded":
            raise Refused(f"{self.run_id} has concluded; extend it to go on", code="run_ended")
        _reopen(db, debate, self.budget, now)
        emit(db, now, events.RunResumed(run_id=self.run_id))


class AcquireDebate(AcquireRun):
    """Begin a runner's epoch, unless the debate has ended or has been extended since the spec was built."""

    kind = "debate.acquire"
    part: int

    def may_acquire(self, db: sqlite3.Connection, run: Run | None) -> bool:
        return _existing(db, self.run_id).params.part == self.part and super().may_acquire(db, run)

    def on_acquired(self, db: sqlite3.Connection, before: Run | None, now: float) -> None:
        db.execute("UPDATE runs SET facts = '{}' WHERE id = ?", (self.run_id,))
        emit(db, now, events.DebateAcquired(run_id=self.run_id, again=bool(before and before.epoch)))


class Advance(EpochCommand):
    """Record that a debate has reached a round or a phase."""

    kind = "debate.advance"
    round: int
    phase: Phase

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        require_current(db, self.run_id, self.epoch)
        _append_pending(db, self.run_id, now)
        query = "UPDATE debates SET round = max(round, ?), phase = ? WHERE run_id = ?"
        db.execute(query, (self.round, self.phase, self.run_id))
        emit(db, now, events.DebateAdvanced(run_id=self.run_id, round=self.round, phase=self.phase))


class AddMessage(EpochCommand):
    """Add a message to the transcript. Interjections that arrived while it was being written follow it."""

    kind = "debate.add_message"
    message: Message

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        require_current(db, self.run_id, self.epoch)
        _add_message(db, self.run_id, self.message)
        _append_pending(db, self.run_id, now, first=self.message.key)


class Interject(AddUserMessage):
    """Add the user's words. Those for every speaker enter the transcript after the current turn."""

    kind = "debate.interject"

    def apply(self, db: sqlite3.Connection, now: float) -> Stored:
        stored = super().apply(db, now)
        if self.to is None:
            key, round = f"{INTERJECTION}{stored.number}", _existing(db, self.run_id).round
            _add_message(db, self.run_id, Message(key=key, kind="interjection", round=round, text=self.text))
            emit(db, now, events.DebateInterjected(run_id=self.run_id))
        return stored

    def check(self, db: sqlite3.Connection, run: Run) -> None:
        if run.status not in UNFINISHED or _existing(db, run.id).phase == "consolidating":
            state = "is being summarised" if run.status in UNFINISHED else "has ended"
            raise Refused(
                f"{run.id} {state}, so nobody would hear this; extend the debate instead",
                code="debate_closed",
            )
        if self.to is not None:  # the transcript is fitted to each model's window, so it needs no limit
            super().check(db, run)

    def seats(self, db: sqlite3.Connection) -> list[str]:
        return super().seats(db) or _existing(db, self.run_id).params.agents


class Collect(Command):
    """Record that a caller has had the result, so that the same call from now on starts a new debate."""

    kind = "debate.collect"
    run_id: str
    part: int

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        debate = _existing(db, self.run_id)
        if debate.params.part == self.part and not debate.collected:
            db.execute("UPDATE debates SET collected = 1 WHERE run_id = ?", (self.run_id,))
            emit(db, now, events.DebateCollected(run_id=self.run_id))


COMMANDS = (OpenDebate, ResumeDebate, AcquireDebate, Advance, AddMessage, Interject, Collect)


def _existing(db: sqlite3.Connection, run_id: str) -> Debate:
    if not (debate := find_debate(db, run_id)):
        raise Refused(f"there is no debate {run_id}", code="not_found")
    return debate


def _reopen(db: sqlite3.Connection, debate: Debate, budget: Budget, now: float) -> None:
    """Set a debate running again. It has no epoch until a runner acquires it."""
    begin_epoch(db, debate.run, "", budget, now)
    db.execute("UPDATE runs SET facts = '{}' WHERE id = ?", (debate.id,))
    db.execute("UPDATE debates SET phase = 'debating', collected = 0 WHERE run_id = ?", (debate.id,))


def _add_message(db: sqlite3.Connection, run_id: str, message: Message) -> None:
    """Store a message. It is not in the transcript until `_append_pending` gives it a position."""
    details = message.model_dump(include={"tools", "ranking", "notes"}, exclude_defaults=True)
    text = texts.intern(db, message.text)
    db.execute(
        "INSERT INTO remarks VALUES (?, NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        (run_id, message.key, message.kind, message.round, message.agent, text, json.dumps(details)),
    )


def _append_pending(db: sqlite3.Connection, run_id: str, now: float, first: str = "") -> None:
    """Append the stored messages that have no position yet to the transcript.

    The message whose key is `first` goes ahead of the others.
    """
    waiting = db.execute(
        """SELECT rowid, kind, round, agent FROM remarks WHERE run_id = ? AND position IS NULL
           ORDER BY key != ?, rowid""",
        (run_id, first),
    ).fetchall()
    for rowid, kind, round, agent in waiting:
        db.execute(
            """UPDATE remarks SET position = (SELECT coalesce(max(position) + 1, 0) FROM remarks
               WHERE run_id = ?) WHERE rowid = ?""",
            (run_id, rowid),
        )
        emit(db, now, events.DebateMessageAdded(run_id=run_id, kind=kind, round=round, agent=agent))
