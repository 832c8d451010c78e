"""Every write that is a debate's own, with the invariants that it keeps."""

import json
import sqlite3
import uuid

from roundtable.config.schema import Budget
from roundtable.core.errors import Refused
from roundtable.journal.commands import add_run, begin_epoch
from roundtable.journal.records import UNFINISHED
from roundtable.store import events, texts, tokens
from roundtable.store.events import emit
from roundtable.store.writer import Command
from roundtable.workflows.debate.records import Debate, DebateParams, Message, Phase, find_debate

KEPT_FOR_A_RETRY_S = 3600
EXPLICIT = "id:"  # starts the hash of a call that brought a request_id


def earlier_try(db: sqlite3.Connection, request: str, now: float) -> str | None:
    """The debate that this same call began, if its caller never had the result."""
    row = db.execute(
        """SELECT id FROM debates JOIN runs ON id = run_id WHERE request = :request AND (:explicit OR (
               NOT collected AND status != 'cancelled'
               AND (status IN ('running', 'interrupted') OR updated_at > :since)))
           ORDER BY runs.rowid DESC""",
        {"request": request, "explicit": request.startswith(EXPLICIT), "since": now - KEPT_FOR_A_RETRY_S},
    ).fetchone()
    return str(row["id"]) if row else None


class OpenDebate(Command):
    """Begin a debate or an extension. Replies with its id, which for a retry is the earlier try's."""

    kind = "debate.open"
    run_id: str
    agenda: DebateParams
    prompt: str
    budget: Budget
    request: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> str:
        if self.request and (earlier := earlier_try(db, self.request, now)):
            return earlier
        agenda, debate = self.agenda, find_debate(db, self.run_id)
        if debate and (debate.run.status in UNFINISHED or debate.agenda.part != agenda.part - 1):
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
            (self.run_id, agenda.model_dump_json(), agenda.first_round, self.request),
        )
        topic = Message(key=f"topic-{agenda.part}", kind="topic", round=agenda.first_round, text=self.prompt)
        _add(db, self.run_id, topic)
        _let_in(db, self.run_id, now)
        about = agenda.model_dump(include={"part", "title", "agents"})
        emit(db, now, events.DebateOpened(run_id=self.run_id, **about))
        return self.run_id


class ResumeDebate(Command):
    kind = "debate.resume"
    run_id: str
    budget: Budget

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        debate = _existing(db, self.run_id)
        if debate.run.status == "succeeded":
            raise Refused(f"{self.run_id} has concluded; extend it to go on", code="run_ended")
        _reopen(db, debate, self.budget, now)
        emit(db, now, events.RunResumed(run_id=self.run_id))


class TakeUpDebate(Command):
    """A conductor's first word. Replies whether there is anything for it to do."""

    kind = "debate.take_up"
    run_id: str
    part: int
    epoch: str
    budget: Budget
    token_digests: dict[str, str]

    def apply(self, db: sqlite3.Connection, now: float) -> bool:
        debate = _existing(db, self.run_id)
        if debate.run.status not in UNFINISHED or debate.agenda.part != self.part:
            return False
        if (debate.run.status, debate.run.epoch) != ("running", self.epoch):
            begin_epoch(db, debate.run, self.epoch, self.budget, now)
            db.execute("UPDATE runs SET facts = '{}' WHERE id = ?", (self.run_id,))
            bearers = {digest: (agent, "debater") for agent, digest in self.token_digests.items()}
            tokens.reissue(db, self.run_id, bearers)
            emit(db, now, events.DebateAcquired(run_id=self.run_id, again=bool(debate.run.epoch)))
        return True


class _Conducted(Command):
    run_id: str
    epoch: str

    def require_the_floor(self, db: sqlite3.Connection) -> None:
        query = "SELECT 1 FROM runs WHERE id = ? AND status = 'running' AND sitting = ?"
        if not db.execute(query, (self.run_id, self.epoch)).fetchone():
            raise Refused(f"{self.run_id} is no longer running", code="run_not_running")


class Advance(_Conducted):
    kind = "debate.advance"
    round: int
    phase: Phase

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        self.require_the_floor(db)
        _let_in(db, self.run_id, now)
        query = "UPDATE debates SET round = max(round, ?), phase = ? WHERE run_id = ?"
        db.execute(query, (self.round, self.phase, self.run_id))
        emit(db, now, events.DebateAdvanced(run_id=self.run_id, round=self.round, phase=self.phase))


class AddRemark(_Conducted):
    """Interjections that came while it was being said follow it."""

    kind = "debate.remark"
    remark: Message

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        self.require_the_floor(db)
        _add(db, self.run_id, self.remark)
        _let_in(db, self.run_id, now, first=self.remark.key)


class Interject(Command):
    kind = "debate.interject"
    run_id: str
    text: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        debate = _existing(db, self.run_id)
        if debate.run.status not in UNFINISHED or debate.phase == "consolidating":
            state = "is being summarised" if debate.run.status in UNFINISHED else "has ended"
            raise Refused(
                f"{self.run_id} {state}, so nobody would hear this; extend the debate instead",
                code="debate_closed",
            )
        remark = Message(key=uuid.uuid4().hex, kind="interjection", round=debate.round, text=self.text)
        _add(db, self.run_id, remark)
        emit(db, now, events.DebateInterjected(run_id=self.run_id))


class Collect(Command):
    """A caller has had the result, so the same call from now on is a new debate."""

    kind = "debate.collect"
    run_id: str
    part: int

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        debate = _existing(db, self.run_id)
        if debate.agenda.part == self.part and not debate.collected:
            db.execute("UPDATE debates SET collected = 1 WHERE run_id = ?", (self.run_id,))
            emit(db, now, events.DebateCollected(run_id=self.run_id))


COMMANDS = (OpenDebate, ResumeDebate, TakeUpDebate, Advance, AddRemark, Interject, Collect)


def _existing(db: sqlite3.Connection, run_id: str) -> Debate:
    if not (debate := find_debate(db, run_id)):
        raise Refused(f"there is no debate {run_id}", code="not_found")
    return debate


def _reopen(db: sqlite3.Connection, debate: Debate, budget: Budget, now: float) -> None:
    """With no sitting, until a conductor takes it up."""
    begin_epoch(db, debate.run, "", budget, now)
    db.execute("UPDATE runs SET facts = '{}' WHERE id = ?", (debate.id,))
    db.execute("UPDATE debates SET phase = 'debating', collected = 0 WHERE run_id = ?", (debate.id,))


def _add(db: sqlite3.Connection, run_id: str, remark: Message) -> None:
    """It has no position until `_let_in`."""
    details = remark.model_dump(include={"tools", "ranking", "notes"}, exclude_defaults=True)
    text = texts.intern(db, remark.text)
    db.execute(
        "INSERT INTO remarks VALUES (?, NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        (run_id, remark.key, remark.kind, remark.round, remark.agent, text, json.dumps(details)),
    )


def _let_in(db: sqlite3.Connection, run_id: str, now: float, first: str = "") -> None:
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
