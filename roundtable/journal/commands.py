"""The writes to a run's journal. Each checks its invariants inside the writer's transaction."""

import json
import sqlite3
from typing import Any, Literal

from pydantic import BaseModel

from roundtable.config.schema import Budget
from roundtable.core.errors import Halted, Interrupted, Refused, RoundtableError
from roundtable.journal import shares
from roundtable.journal.budget import Allowance, Share, next_probe, rate_limited_providers
from roundtable.journal.records import UNFINISHED, EndStatus, Failure, Run, StoppedRun, Usage, find_run
from roundtable.store import events, texts, tokens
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
    may_pass_caps: bool = False
    slots: int | None = None  # how many calls the provider may have at one time, over all runs


class Grant(BaseModel):
    """The reply to `BeginStep`. The step has begun only if there is an allowance."""

    allowance: Allowance | None = None
    halted_by: str | None = None
    why: str = ""


class EpochCommand(Command):
    """A write by a runner. It carries the runner's epoch, so that a replaced runner can be refused."""

    run_id: str
    epoch: str


class AcquireRun(EpochCommand):
    """A runner's first write, which begins its epoch. The reply is whether the runner has work to do.

    A runner that was restarted after a crash brings the same epoch, and changes nothing.
    """

    budget: Budget
    tokens: dict[str, tuple[str, str]] = {}  # by digest: the seat and the role that each token is for

    def apply(self, db: sqlite3.Connection, now: float) -> bool:
        run = find_run(db, self.run_id)
        if run and run.epoch == self.epoch:
            return run.status == "running"
        if not self.may_acquire(db, run):
            return False
        if run:
            begin_epoch(db, run, self.epoch, self.budget, now)
        self.on_acquired(db, run, now)
        tokens.reissue(db, self.run_id, self.tokens)
        return True

    def may_acquire(self, db: sqlite3.Connection, run: Run | None) -> bool:
        """Return whether the epoch may begin. By default, the run must exist and be unfinished."""
        return run is not None and run.status in UNFINISHED

    def on_acquired(self, db: sqlite3.Connection, before: Run | None, now: float) -> None:
        """Make the changes that this kind of run needs, and emit its event. `before` is the run as it was."""
        raise NotImplementedError


class OpenRun(AcquireRun):
    """Create a run, or resume it whatever its status. Kinds with no opening command of their own use this."""

    kind = "run.open"
    run_kind: str
    facts: dict[str, Any]

    def may_acquire(self, db: sqlite3.Connection, run: Run | None) -> bool:
        return True

    def on_acquired(self, db: sqlite3.Connection, before: Run | None, now: float) -> None:
        if not before:
            add_run(db, self.run_id, self.run_kind, self.epoch, self.budget, self.facts, now)
        emit(db, now, (events.RunResumed if before else events.RunStarted)(run_id=self.run_id))


class EndRun(EpochCommand):
    """Record how a run ended. The status `interrupted` can still be replaced by a later ending."""

    kind = "run.end"
    status: EndStatus
    exit_status: int
    halted_by: str | None = None
    facts: dict[str, Any] | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        run = find_run(db, self.run_id)
        if not run or run.epoch != self.epoch:
            raise Refused(f"run {self.run_id} has been resumed elsewhere", code="run_taken_over")
        if run.status not in UNFINISHED:
            return  # it has already ended, as when an interrupt comes just too late
        _advance_clock(db, run.id, now)
        db.execute(
            "UPDATE runs SET status = ?, exit_status = ?, halted_by = ?, facts = ? WHERE id = ?",
            (self.status, self.exit_status, self.halted_by, json.dumps(self.facts or run.facts), run.id),
        )
        if run.status != self.status:
            emit(db, now, events.RunEnded(run_id=run.id, status=self.status))


class RefuseResume(EpochCommand):
    """End a resume that cannot go ahead, and put the run's record back as it was `before`."""

    kind = "run.refuse_resume"
    before: StoppedRun
    problem: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        require_current(db, self.run_id, self.epoch)
        columns = dict(self.before) | {"budget": self.before.budget.model_dump_json()}
        assignments = ", ".join(f"{column} = :{column}" for column in columns)
        db.execute(f"UPDATE runs SET {assignments} WHERE id = :id", columns | {"id": self.run_id})
        emit(db, now, events.ResumeRefused(run_id=self.run_id, problem=self.problem))


class StopRun(Command):
    """End an unfinished run from outside. Its runner, if it has one, can write no more."""

    kind = "run.stop"
    run_id: str
    status: Literal["cancelled", "failed", "interrupted"]
    problem: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        run = find_run(db, self.run_id)
        if not run or run.status not in UNFINISHED:
            raise Refused(f"{self.run_id} has already ended", code="run_ended")
        exit_status = (RoundtableError if self.status == "failed" else Interrupted).exit_status
        db.execute(
            """UPDATE runs SET status = ?, exit_status = ?, sitting = '', updated_at = ?,
               facts = json_set(facts, '$.problems', json_array(?)) WHERE id = ?""",
            (self.status, exit_status, now, self.problem, run.id),
        )
        emit(db, now, events.RunEnded(run_id=run.id, status=self.status))


class LoseOrphans(Command):
    """Mark as lost the steps that an earlier supervisor left open, which frees their providers' slots."""

    kind = "step.orphans"
    begun_before: float

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        _mark_lost(db, now, "began_at < ?", self.begun_before)


class AddNote(Command):
    """Add a line for the user to a run's events."""

    kind = "run.note"
    run_id: str
    level: Literal["info", "warning"]
    text: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        emit(db, now, events.RunNote(run_id=self.run_id, level=self.level, text=self.text))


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
        _mark_lost(db, now, "run_id = ? AND name = ? AND attempt <= ?", *key.values())
        if db.execute(f"SELECT 1 FROM steps WHERE {_THE_ATTEMPT}", key).fetchone():
            return Grant()
        # The provider may have reached a usage limit while this call waited for a slot.
        if self.call and self.call.provider in rate_limited_providers(db, run.id, now):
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
        _advance_clock(db, run.id, now)
        emit(db, now, events.StepBegan(**key, **who))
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

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        columns = dict(self.usage) | {
            "status": "failed" if self.failure else "done",
            "reply": texts.intern(db, self.reply) if self.reply else None,
            "result": json.dumps(self.result),
            "failure": self.failure and self.failure.model_dump_json(),
            "ended_at": now,
            "parks_until": self._rate_limited_until(db, now),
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
        _advance_clock(db, self.key.run_id, now)
        ended = events.StepEnded(
            **dict(self.key),
            status="failed" if self.failure else "done",
            headline=self.failure.message if self.failure else self.headline,
            seconds=now - finished[0]["began_at"],
            tokens=self.usage.tokens,
        )
        emit(db, now, ended)

    def _rate_limited_until(self, db: sqlite3.Connection, now: float) -> float | None:
        """Return the time until which no seat may ask this step's provider, or None if there is no limit.

        Only table runs and teams make all their seats wait when one of them meets a usage limit.
        """
        if not (self.failure and self.failure.kind == "usage_limit"):
            return None
        run = find_run(db, self.key.run_id)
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
        _mark_lost(db, now, "run_id = ? AND name = ? AND attempt = ?", *dict(self.key).values())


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


COMMANDS = (
    OpenRun,
    EndRun,
    RefuseResume,
    StopRun,
    LoseOrphans,
    AddNote,
    BeginStep,
    GrowShare,
    FinishStep,
    LoseStep,
    DropStep,
    RejectReply,
)


def require_current(db: sqlite3.Connection, run_id: str, epoch: str) -> Run:
    """Return the run, or refuse the write if the run has ended or a runner with another epoch has it now."""
    run = find_run(db, run_id)
    if not run or (run.status, run.epoch) != ("running", epoch):
        raise Refused(f"run {run_id} is no longer running", code="run_not_running")
    return run


def add_run(
    db: sqlite3.Connection,
    run_id: str,
    kind: str,
    epoch: str,
    budget: Budget,
    facts: dict[str, Any],
    now: float,
) -> None:
    """Insert a new run, with the status `running`."""
    db.execute(
        """INSERT INTO runs (id, kind, status, sitting, budget, facts, created_at, updated_at)
           VALUES (?, ?, 'running', ?, ?, ?, ?, ?)""",
        (run_id, kind, epoch, budget.model_dump_json(), json.dumps(facts), now, now),
    )


def begin_epoch(db: sqlite3.Connection, run: Run, epoch: str, budget: Budget, now: float) -> None:
    """Mark a stored run as running under a new epoch, and store its current budget.

    Its open steps are marked as lost, and its failed steps get new retries.
    """
    db.execute(
        """UPDATE runs SET status = 'running', sitting = ?, halted_by = NULL, exit_status = NULL, budget = ?,
           updated_at = ? WHERE id = ?""",
        (epoch, budget.model_dump_json(), now, run.id),
    )
    _mark_lost(db, now, "run_id = ?", run.id)
    # The user has had the chance to fix an outage. An invalid reply was paid for and can still
    # be repaired, so it is forgiven only if the run had given up.
    db.execute(
        """UPDATE steps SET written_off = 1 WHERE run_id = ? AND status IN ('failed', 'lost')
           AND (? OR json_extract(failure, '$.kind') IS NOT 'invalid_output')""",
        (run.id, run.status == "failed"),
    )


def _advance_clock(db: sqlite3.Connection, run_id: str, now: float) -> None:
    """Add the time since the last update to the run's running time.

    This is done at every step, so the time between a crash and its resume is never counted. While a provider
    is rate-limited and no other is being asked, the clock stands still until the reset.
    """
    resets = rate_limited_providers(db, run_id, now).values()
    in_flight = "SELECT 1 FROM steps WHERE status = 'open' AND provider IS NOT NULL AND +run_id = ?"
    goes_on_at = min(resets) if resets and not db.execute(in_flight, (run_id,)).fetchone() else now
    db.execute(
        """UPDATE runs SET seconds = seconds + max(:now - updated_at, 0), updated_at = :goes_on_at
           WHERE id = :id AND status = 'running'""",
        {"now": now, "goes_on_at": goes_on_at, "id": run_id},
    )


def _columns_of(share: Share) -> dict[str, float]:
    return {f"share_{measure}": amount for measure, amount in share.items()}


def _update_open_step(db: sqlite3.Connection, key: StepKey, columns: dict[str, Any]) -> None:
    assignments = ", ".join(f"{column} = :{column}" for column in columns)
    db.execute(
        f"UPDATE steps SET {assignments} WHERE {_THE_ATTEMPT} AND status = 'open'", columns | dict(key)
    )


def _mark_lost(db: sqlite3.Connection, now: float, which: str, *values: object) -> None:
    """Mark as lost the open steps that match the SQL condition `which`."""
    lost = db.execute(
        f"""UPDATE steps SET status = 'lost', ended_at = ? WHERE status = 'open' AND {which}
            RETURNING run_id, name, attempt""",
        (now, *values),
    ).fetchall()
    for step in lost:
        emit(db, now, events.StepLost(**step))
