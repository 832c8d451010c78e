"""Runs and the attempts at their steps, as the store holds them."""

import functools
import json
import re
import sqlite3
import time
from typing import Any, Literal

from pydantic import BaseModel, Field

from roundtable.config.schema import Budget
from roundtable.core.codes import OutageCode
from roundtable.core.errors import ConfigError
from roundtable.core.outages import Outage
from roundtable.store import texts

EndStatus = Literal["succeeded", "failed", "halted", "interrupted", "cancelled", "waiting"]
RunStatus = Literal["running", EndStatus]
UNFINISHED = ("running", "interrupted")
AttemptStatus = Literal[
    "open",
    "done",
    "failed",
    "interrupted",  # so that its seat would read a message from the user; the next attempt goes on from it
    "lost",  # its worker died, or its run ended first
]
FailureKind = Literal[
    "transient",  # an outage, a 5xx, a plain rate limit: retried
    "timeout",  # retried
    "invalid_output",  # repaired, once
    "usage_limit",  # never retried: on_usage_limit decides
    "no_login",
    "rejected",  # the same request would fail again: an unknown model, a refusal, the turn limit
    "stopped",  # by us: a cap was reached in mid-call, or the run was interrupted
]
FailureCode = Literal[
    "context_overflow",  # the prompt does not fit in the model's window
    "cut_by_cap",  # the reply used up all that a cap had left for it
    "cut_while_thinking",  # thinking left too little of max_tokens for the reply: asked again with more
    "out_of_turns",  # a CLI reached max_turns
]


def title(step: str) -> str:
    """Return a step's name as people see it, without the hash that `keyed_step` adds."""
    return re.sub(r"@[0-9a-f]{8}$", "", step)


class Failure(BaseModel):
    """Why an attempt at a model call failed."""

    kind: FailureKind
    message: str
    retry_at: float | None = None  # seconds since the epoch, where the provider named a time
    code: FailureCode | None = None  # the exact cause, where a caller can act on it
    outage: OutageCode | None = None  # set if the cause is the environment, and not this request


class Usage(BaseModel):
    """The tokens and the cost of one model call."""

    input_tokens: int = 0  # cache reads are not among them
    cached_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False  # the provider did not report all of the tokens
    cost_usd: float | None = None
    cost_estimated: bool = False  # the cost comes from list prices

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Attempt(BaseModel):
    """One attempt at one step of a run."""

    name: str
    attempt: int
    status: AttemptStatus
    input_hash: str
    settings: dict[str, str] = Field(default={}, exclude=True)  # see `agents.replay`
    seat: str | None  # None unless the step is a model call
    provider: str | None
    model: str | None
    prompt: int | None  # this and `reply` are ids in `store.texts`
    is_repair: bool
    reply: int | None
    result: dict[str, Any]
    failure: Failure | None
    ignored_for_retry: bool  # a resume gives a step new retries, so earlier failures no longer count
    usage: Usage
    began_at: float
    ended_at: float | None
    # At a table, the time until which this attempt's usage limit holds back its provider.
    parks_until: float | None = Field(default=None, exclude=True)

    @property
    def outcome(self) -> str:
        """How the attempt ended, in words."""
        if self.failure:
            return f"{self.failure.kind.replace('_', ' ')}: {self.failure.message}"
        if self.status == "interrupted":
            return "interrupted for a message"
        return {"done": "answered", "lost": "lost in a crash", "open": "unfinished"}[self.status]

    @property
    def outage(self) -> Outage | None:
        """The outage that made it fail, if one did."""
        if not (self.failure and self.failure.outage):
            return None
        outage = Outage(self.failure.outage, self.failure.message)
        if outage.is_of_the_machine:
            return outage
        provider = self.provider or ""
        text = f"{provider}: {outage.text.removeprefix(f'{provider}: ')}"
        if outage.code == "login_expired":
            text += ". A new key is read only at a resume"
        return Outage(outage.code, text, provider)

    def prompt_text(self, db: sqlite3.Connection) -> str:
        return texts.prompt(db, self.prompt)

    def reply_text(self, db: sqlite3.Connection) -> str:
        return texts.text(db, self.reply)


class Pause(BaseModel):
    """An outage that a run is waiting out."""

    code: OutageCode
    subject: str
    text: str
    since: float

    @property
    def outage(self) -> Outage:
        return Outage(self.code, self.text, self.subject)


class Run(BaseModel):
    """One run of any kind. `facts` holds whatever its kind records about it."""

    id: str
    kind: str  # a key of `workflows.registry.KINDS`
    status: RunStatus
    epoch: str
    budget: Budget
    facts: dict[str, Any]
    halted_by: str | None
    exit_status: int | None
    created_at: float
    seconds: float
    updated_at: float
    pauses: list[Pause] = []
    pruned_at: float | None = None

    @property
    def pruned_note(self) -> str:
        """The sentence that front ends show for a pruned run, or "" for any other."""
        if not self.pruned_at:
            return ""
        day = time.strftime("%Y-%m-%d", time.localtime(self.pruned_at))
        return f"This run was pruned on {day}. It has no prompts, events or workspaces, and cannot go on."

    def require_not_pruned(self) -> None:
        """Refuse to go on with a pruned run, since git may have collected the commits of its steps."""
        if self.pruned_at:
            branch = self.facts.get("branch")
            raise ConfigError(
                f"run {self.id} has been pruned, so it cannot be resumed or continued",
                fix=f"start a new run{f', from the branch {branch} if you need its work' if branch else ''}",
                code="run_pruned",
            )

    @property
    def is_unattended(self) -> bool:
        """Whether the user has left it to work alone, so that it pauses for an outage instead of failing."""
        return self.facts.get("team") == "auto" or bool((self.facts.get("task") or {}).get("is_unattended"))

    @property
    def is_clock_running(self) -> bool:
        return self.status == "running" and not self.pauses

    def pause_for(self, outage: Outage) -> Pause | None:
        return next((pause for pause in self.pauses if pause.outage.is_same_as(outage)), None)

    @property
    def is_at_a_table(self) -> bool:
        """Whether it is a table run, with or without a team. Those stay active with no process running."""
        return self.kind in ("table", "team")

    def seconds_at(self, now: float) -> float:
        """Return how long the run has been running by `now`, except while it was stopped or paused."""
        return self.seconds + (max(now - self.updated_at, 0) if self.is_clock_running else 0)


class StoppedRun(BaseModel):
    """The fields of a run's record that change as soon as it is resumed."""

    status: RunStatus
    exit_status: int | None
    halted_by: str | None
    budget: Budget
    seconds: float
    updated_at: float

    @staticmethod
    def of(run: Run) -> "StoppedRun":
        status = "interrupted" if run.status == "running" else run.status  # its command was killed
        return StoppedRun.model_validate(dict(run) | {"status": status})


def find_run(db: sqlite3.Connection, run_id: str) -> Run | None:
    row = db.execute("SELECT * FROM runs WHERE id = ?", (run_id,)).fetchone()
    return _run(row) if row else None


def all_runs(db: sqlite3.Connection) -> list[Run]:
    """Return every run, newest first."""
    return [_run(row) for row in db.execute("SELECT * FROM runs ORDER BY rowid DESC")]


def running_ids(db: sqlite3.Connection, *kinds: str, updated_before: float) -> list[str]:
    """Return the ids of the runs of some kinds that are stored as running, and have not changed lately."""
    query = "SELECT id, kind FROM runs WHERE status = 'running' AND updated_at < ?"
    return [row["id"] for row in db.execute(query, (updated_before,)) if row["kind"] in kinds]


def attempts_at(db: sqlite3.Connection, run_id: str, name: str) -> list[Attempt]:
    """Return the attempts at one step, oldest first."""
    rows = db.execute("SELECT * FROM steps WHERE run_id = ? AND name = ? ORDER BY attempt", (run_id, name))
    return [_attempt(row) for row in rows]


def all_attempts(db: sqlite3.Connection, run_id: str) -> list[Attempt]:
    return [
        _attempt(row) for row in db.execute("SELECT * FROM steps WHERE run_id = ? ORDER BY rowid", (run_id,))
    ]


def model_calls(db: sqlite3.Connection, run_id: str) -> list[Attempt]:
    """Return a run's attempts that called a model, in the order in which they began."""
    rows = db.execute("SELECT * FROM steps WHERE run_id = ? AND seat IS NOT NULL ORDER BY rowid", (run_id,))
    return [_attempt(row) for row in rows]


def _run(row: sqlite3.Row) -> Run:
    facts = json.loads(row["facts"])
    # A team can join a table run at a resume, so its row keeps the kind `table` and its facts tell the rest.
    kind = "team" if row["kind"] == "table" and facts.get("team") else row["kind"]
    parsed = {"budget": _budget(row["budget"]), "facts": facts, "pauses": json.loads(row["pauses"])}
    return Run.model_validate({**row, **parsed, "kind": kind, "epoch": row["sitting"]})


@functools.lru_cache(64)
def _budget(stored: str) -> Budget:
    """Parse a stored budget. The result is cached, since every step reads it."""
    return Budget.model_validate_json(stored)


def _attempt(row: sqlite3.Row) -> Attempt:
    return Attempt.model_validate(
        {
            **row,
            "usage": dict(row),
            "ignored_for_retry": row["written_off"],
            "settings": json.loads(row["settings"] or "{}"),
            "result": json.loads(row["result"] or "{}"),
            "failure": json.loads(row["failure"] or "null"),
        }
    )
