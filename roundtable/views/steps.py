"""A run's steps: its model calls, and the work that Roundtable did itself."""

import sqlite3
import time
from dataclasses import dataclass

from pydantic import JsonValue

from roundtable.journal.records import (
    Attempt,
    AttemptStatus,
    Run,
    Usage,
    all_attempts,
    attempts_at,
    find_run,
    model_calls,
)
from roundtable.providers.stream import ToolPreview
from roundtable.store import texts
from roundtable.store.events import StepEnded
from roundtable.views.events import latest_of
from roundtable.views.runs import RunView, run_view
from roundtable.views.spend import SeatSpend, seat_spends
from roundtable.views.store import Store
from roundtable.workflows.team.step_names import step_title

_RECENT_STEPS = 2000  # no index finds a seat's calls, so only this many of the newest steps are searched


@dataclass(frozen=True)
class Step:
    """One attempt at a step. It is a model call if it has a seat."""

    run_id: str
    name: str
    title: str  # the name in a form to show to people
    attempt: int
    is_repair: bool
    status: AttemptStatus
    outcome: str  # the status or the failure, in words
    failure: str | None
    seat: str | None
    provider: str | None
    model: str | None  # the one that answered, or else the one that was asked for
    usage: Usage
    tools: list[ToolPreview]
    reply_id: int | None  # `reply_text` loads the reply itself, which can be long
    began_at: float
    ended_at: float | None


@dataclass(frozen=True)
class RunProgress:
    """A run with all its steps and what each seat has spent, at one moment."""

    run: RunView
    steps: list[Step]
    seats: list[SeatSpend]
    last_seen_at: float  # now if the run is live, or else the time of its last event

    @property
    def calls(self) -> list[Step]:
        return [step for step in self.steps if step.seat]

    def end_of(self, step: Step) -> float:
        """Return the last moment at which a step is known to have been running."""
        if step.status == "lost":  # its `ended_at` is when the crash was noticed, maybe days later
            return step.began_at
        return self.last_seen_at if step.status == "open" else step.ended_at or step.began_at


@dataclass(frozen=True)
class AuditedCall:
    """A model call as it is stored, with its whole prompt and reply."""

    attempt: Attempt
    prompt: str
    reply: str
    is_pruned: bool  # so `prompt` is empty

    @property
    def tools(self) -> list[JsonValue]:
        return list(self.attempt.result.get("tools", ()))

    def as_json(self) -> dict[str, JsonValue]:
        stored = self.attempt.model_dump(mode="json", exclude={"input_hash", "ignored_for_retry"})
        return stored | {"prompt": self.prompt, "reply": self.reply, "is_pruned": self.is_pruned}


def run_steps(store: Store, run_id: str) -> list[Step]:
    """Return every attempt at every step of a run, oldest first."""
    with store.snapshot() as db:
        return [_step(db, run_id, attempt) for attempt in all_attempts(db, run_id)]


def run_progress(store: Store, run: Run) -> RunProgress:
    with store.snapshot():
        seen_at, steps, seats = last_seen_at(store, run), run_steps(store, run.id), seat_spends(store, run.id)
        return RunProgress(run_view(store, run, seen_at), steps, seats, seen_at)


def last_seen_at(store: Store, run: Run) -> float:
    """Return now if the run is live, or else the time of its last event."""
    if run.status == "running" and store.folder.owner():
        return time.time()
    if run.pruned_at:
        return run.updated_at
    with store.snapshot() as db:
        query = "SELECT at FROM events WHERE run_id = ? ORDER BY id DESC LIMIT 1"
        (at,) = db.execute(query, (run.id,)).fetchone() or (run.updated_at,)
    return float(at)


def open_calls(store: Store, run_id: str | None = None) -> list[Step]:
    """Return the model calls in flight: those of one run, or of every run that is running."""
    return selected_steps(
        store,
        """steps CROSS JOIN runs ON runs.id = run_id WHERE steps.status = 'open' AND seat IS NOT NULL
           AND runs.status = 'running' AND (?1 IS NULL OR +run_id = ?1)""",
        run_id,
    )


def open_steps(store: Store, run_id: str) -> list[Step]:
    """Return the steps that a run has begun and not ended, whether or not they call a model."""
    return selected_steps(store, "steps WHERE status = 'open' AND +run_id = ? ORDER BY began_at", run_id)


def latest_steps(store: Store, run_id: str, limit: int) -> list[Step]:
    """Return a run's latest attempts, oldest first."""
    return selected_steps(store, "steps WHERE run_id = ? ORDER BY rowid DESC LIMIT ?", run_id, limit)[::-1]


def step_headlines(store: Store, run_id: str, limit: int) -> dict[tuple[str, int], str]:
    """Return the brief results, such as "2 passed", of the latest attempts, by name and number."""
    return {(each.name, each.attempt): each.headline for each in latest_of(store, run_id, StepEnded, limit)}


def recent_calls(store: Store, seat: str, limit: int) -> list[Step]:
    """Return a seat's latest model calls in any run, oldest first."""
    recent = f"steps WHERE rowid > (SELECT max(rowid) FROM steps) - {_RECENT_STEPS}"
    return selected_steps(store, f"{recent} AND seat = ? ORDER BY rowid DESC LIMIT ?", seat, limit)[::-1]


def reply_text(store: Store, call: Step) -> str:
    with store.snapshot() as db:
        return texts.text(db, call.reply_id)


def audited_calls(store: Store, run_id: str) -> list[AuditedCall]:
    """Return every model call of a run, failed ones too, oldest first."""
    with store.snapshot() as db:
        is_pruned = bool((run := find_run(db, run_id)) and run.pruned_at)
        return [
            AuditedCall(call, "" if is_pruned else call.prompt_text(db), call.reply_text(db), is_pruned)
            for call in model_calls(db, run_id)
        ]


def selected_steps(store: Store, clauses: str, *values: object) -> list[Step]:
    """Return the steps that these SQL clauses select. It is for other views."""
    with store.snapshot() as db:
        keys = db.execute(f"SELECT run_id, name, attempt FROM {clauses}", values).fetchall()
        return [
            _step(db, run_id, attempt)
            for run_id, name, number in keys
            for attempt in attempts_at(db, run_id, name)
            if attempt.attempt == number
        ]


def _step(db: sqlite3.Connection, run_id: str, attempt: Attempt) -> Step:
    tools = attempt.result.get("tools", ()) if attempt.seat else ()
    return Step(
        run_id=run_id,
        name=attempt.name,
        title=step_title(db, attempt.name),
        attempt=attempt.attempt,
        is_repair=attempt.is_repair,
        status=attempt.status,
        outcome=attempt.outcome,
        failure=attempt.failure.message if attempt.failure else None,
        seat=attempt.seat,
        provider=attempt.provider,
        model=attempt.result.get("answering_model") or attempt.model,
        usage=attempt.usage,
        tools=[ToolPreview.model_validate(tool) for tool in tools],
        reply_id=attempt.reply,
        began_at=attempt.began_at,
        ended_at=attempt.ended_at,
    )
