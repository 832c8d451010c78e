"""The writes that begin and end the attempts at a run's steps."""

import json
import sqlite3
from typing import Any, Literal

from pydantic import BaseModel

from roundtable.core.errors import Halted, Refused
from roundtable.journal import messages, shares
from roundtable.journal.budget import Allowance, Share, next_probe, rate_limited_providers
from roundtable.journal.clock import advance_clock
from roundtable.journal.records import Failure, Run, Usage, find_run
from roundtable.journal.run_commands import mark_lost, require_current
from roundtable.store import events, texts
from roundtable.store.events import emit
from roundtable.store.writer import Command, NotYet

_THE_ATTEMPT = "run_id = :run_id AND name = :name AND attempt = :attempt"


class StepKey(BaseModel):
    """Names one attempt at one step of a run."""

    run_id: str
    name: str
    attempt: int


class ModelCall(BaseModel):
    """What the store records of a model call as it begins."""

    seat: str
    provider: str
    model: str
    prompt: list[str]
    settings: dict[str, str] = {}  # hashes of the user's settings behind the prompt
    is_repair: bool = False
    reservation: Usage = Usage()  # counts against the caps until the real usage is known
    demand: shares.Demand = shares.Demand()
    is_probe: bool = False
    may_pass_caps: bool = False
    slots: int | None = None  # how many calls the provider may have at one time, over all runs
    delivery: messages.Delivery | None = None  # the user's messages in the prompt


class Grant(BaseModel):
    """The reply to `BeginStep`. The step has begun only if there is an allowance."""

    allowance: Allowance | None = None
    halted_by: str | None = None
    why: str = ""


class LoseOrphans(Command):
    """Mark as lost the steps that an earlier supervisor left open, which frees their providers' slots."""

    kind = "step.orphans"
    begun_before: float

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        mark_lost(db, now, "began_at < ?", self.begun_before)


class BeginStep(Command):
    """Begin an attempt at a step.

    For a model call, it reserves the budget and one of the provider's slots in the same transaction, so that
    calls which are asked for at once cannot race. It waits in the writer's queue for a free slot, and for
    room in the budget.
    """

    kind = "step.begin"
    key: StepKey
    epoch: str
    input_hash: str
    call: ModelCall | None = None

    @property
    def queue_key(self) -> str:
        return self.key.model_dump_json()

    def apply(self, db: sqlite3.Connection, now: float) -> Grant:
        run, key = require_current(db, self.key.run_id, self.epoch), dict(self.key)
        if self.call and not self._has_slot(db, self.call):
            raise NotYet
        # A live worker never begins a step twice, so whoever held an open attempt has died.
        mark_lost(db, now, "run_id = ? AND name = ? AND attempt <= ?", *key.values())
        if db.execute(f"SELECT 1 FROM steps WHERE {_THE_ATTEMPT}", key).fetchone():
            return Grant()
        # The provider may have reached a usage limit while this call waited for a slot.
        if self.call and self.call.provider in rate_limited_providers(db, run.id, now):
            return Grant()
        delivery = self.call and self.call.delivery
        if delivery and messages.is_behind(db, run.id, delivery):  # the runner builds the prompt again
            return Grant()
        try:
            allowed = self._allowance(db, run, now)
        except Halted as halt:
            return Grant(halted_by=halt.cap, why=str(halt))
        columns = key | {"status": "open", "input_hash": self.input_hash, "began_at": now}
        who = self.call.model_dump(include={"seat", "provider", "model", "is_repair"}) if self.call else {}
        if self.call:
            prompt = texts.intern_prompt(db, self.call.prompt)
            columns |= who | dict(self.call.reservation) | {"prompt": prompt} | _columns_of(allowed.share)
            columns["settings"] = json.dumps(self.call.settings) if self.call.settings else None
        db.execute(f"INSERT INTO steps ({', '.join(columns)}) VALUES (:{', :'.join(columns)})", columns)
        advance_clock(db, run.id, now)
        emit(db, now, events.StepBegan(**key, **who, is_probe=(self.call and self.call.is_probe) or None))
        if delivery:
            step, attempt = self.key.name, self.key.attempt
            messages.record_delivery(db, now, run.id, delivery.reader, delivery.numbers, step, attempt)
        return Grant(allowance=allowed)

    def _has_slot(self, db: sqlite3.Connection, call: ModelCall) -> bool:
        taken = db.execute(
            """SELECT count(*) FROM steps JOIN runs ON runs.id = run_id
               WHERE steps.status = 'open' AND provider = ? AND runs.status = 'running'
               AND NOT (run_id = ? AND name = ?)""",
            (call.provider, self.key.run_id, self.key.name),
        ).fetchone()[0]
        return call.slots is None or taken < call.slots

    def _allowance(self, db: sqlite3.Connection, run: Run, now: float) -> Allowance:
        if not self.call or self.call.may_pass_caps:
            return Allowance()
        call = shares.Call(self.key.name, self.call.provider, self.call.reservation, self.call.demand)
        return shares.admit(db, run, call, now)


class GrowShare(Command):
    """Record what a call in flight has used so far, and enlarge its share of the budget if there is room."""

    kind = "step.grow"
    key: StepKey
    provider: str
    share: Share
    usage: Usage

    def apply(self, db: sqlite3.Connection, now: float) -> shares.Growth:
        run = find_run(db, self.key.run_id)
        assert run, "a step belongs to a run"
        growth = shares.grow(db, run, self.provider, self.share, self.usage)
        _update_open_step(db, self.key, dict(self.usage) | _columns_of(growth.share))
        return growth


class FinishStep(Command):
    """Store an attempt's result or failure, with what it used."""

    kind = "step.finish"
    key: StepKey
    headline: str = ""
    reply: str | None = None
    result: dict[str, Any] = {}
    failure: Failure | None = None
    usage: Usage = Usage()
    is_probe: bool = False
    was_interrupted: bool = False  # for a message from the user, which is no failure

    @property
    def status(self) -> Literal["done", "failed", "interrupted"]:
        return "interrupted" if self.was_interrupted else "failed" if self.failure else "done"

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        met_outage = bool(self.failure and self.failure.outage)
        # The kind of run matters only to a failure, and to what follows one.
        run = find_run(db, self.key.run_id) if self.failure or self.key.attempt > 1 else None
        is_unattended = bool(run and run.is_unattended)
        columns = dict(self.usage) | {
            "status": self.status,
            "reply": texts.intern(db, self.reply) if self.reply else None,
            "result": json.dumps(self.result),
            "failure": self.failure and self.failure.model_dump_json(),
            "ended_at": now,
            "parks_until": self._rate_limited_until(run, now),
            "unanswered": is_unattended and met_outage and not (self.usage.tokens or self.usage.cost_usd),
        }
        assignments = ", ".join(f"{column} = :{column}" for column in columns)
        finished = db.execute(
            f"UPDATE steps SET {assignments} WHERE {_THE_ATTEMPT} AND status = 'open' RETURNING began_at",
            columns | dict(self.key),
        ).fetchall()
        if not finished:
            raise Refused(
                f"attempt {self.key.attempt} at {self.key.name} has been superseded", code="superseded"
            )
        if is_unattended and not (met_outage or self.was_interrupted) and self.key.attempt > 1:
            self._forgive_outages(db)
        advance_clock(db, self.key.run_id, now)
        ended = events.StepEnded(
            **dict(self.key),
            status=self.status,
            headline=self.failure.message if self.failure else self.headline,
            seconds=now - finished[0]["began_at"],
            tokens=self.usage.tokens,
            is_probe=(self.is_probe and met_outage) or None,
        )
        emit(db, now, ended)

    def _forgive_outages(self, db: sqlite3.Connection) -> None:
        """Give the step back the retries that an outage took, now that its provider has been reached."""
        db.execute(
            f"""UPDATE steps SET written_off = 1 WHERE run_id = :run_id AND name = :name
                AND json_extract(failure, '$.outage') IS NOT NULL
                AND provider = (SELECT provider FROM steps WHERE {_THE_ATTEMPT})""",
            dict(self.key),
        )

    def _rate_limited_until(self, run: Run | None, now: float) -> float | None:
        """Return the time until which no seat may ask this step's provider, or None if there is no limit.

        Only table runs and teams make all their seats wait when one of them meets a usage limit.
        """
        if not (self.failure and self.failure.kind == "usage_limit"):
            return None
        return next_probe(self.failure, now) if run and run.is_at_a_table else None


class LoseStep(Command):
    """Mark a call as lost because its cluster node has gone. It is charged what it was last seen to use."""

    kind = "step.lose"
    key: StepKey
    why: str
    usage: Usage

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        _update_open_step(db, self.key, dict(self.usage))
        text = f"{self.key.name}: {self.why}"
        emit(db, now, events.RunNote(run_id=self.key.run_id, level="warning", text=text))
        mark_lost(db, now, "run_id = ? AND name = ? AND attempt = ?", *dict(self.key).values())


class DropStep(Command):
    """Delete the open attempt at a step that called no model and raised, so that the step is done again."""

    kind = "step.drop"
    key: StepKey

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        query = "DELETE FROM steps WHERE run_id = ? AND name = ? AND attempt = ? AND status = 'open'"
        if db.execute(query, tuple(dict(self.key).values())).rowcount:
            emit(db, now, events.StepDropped(**dict(self.key)))


class RejectReply(Command):
    """Mark a finished call as failed, because its reply cannot be used."""

    kind = "step.reject"
    key: StepKey
    problem: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        failure = Failure(kind="invalid_output", message=self.problem).model_dump_json()
        db.execute(
            f"UPDATE steps SET status = 'failed', failure = :failure WHERE {_THE_ATTEMPT}",
            dict(self.key) | {"failure": failure},
        )
        emit(db, now, events.StepRejected(**dict(self.key), problem=self.problem))


COMMANDS = (LoseOrphans, BeginStep, GrowShare, FinishStep, LoseStep, DropStep, RejectReply)


def _columns_of(share: Share) -> dict[str, float]:
    return {f"share_{measure}": amount for measure, amount in share.items()}


def _update_open_step(db: sqlite3.Connection, key: StepKey, columns: dict[str, Any]) -> None:
    assignments = ", ".join(f"{column} = :{column}" for column in columns)
    db.execute(
        f"UPDATE steps SET {assignments} WHERE {_THE_ATTEMPT} AND status = 'open'", columns | dict(key)
    )
