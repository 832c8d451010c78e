"""A run's steps: its model calls, and the work that Roundtable did itself."""

import sqlite3
from dataclasses import dataclass

from roundtable.journal.records import Attempt, AttemptStatus, Usage, all_attempts
from roundtable.providers.stream import ToolPreview
from roundtable.views.store import Store
from roundtable.workflows.team.step_names import step_in_words


@dataclass(frozen=True)
class Step:
    """One attempt at a step. It is a model call if it has a seat."""

    name: str
    title: str  # the name, for people
    attempt: int
    is_repair: bool
    status: AttemptStatus
    outcome: str  # the status or the failure, in words
    seat: str | None
    provider: str | None
    model: str | None  # the one that answered, or else the one that was asked for
    usage: Usage
    tools: list[ToolPreview]
    began_at: float
    ended_at: float | None


def run_steps(store: Store, run_id: str) -> list[Step]:
    """Return every attempt at every step of a run, oldest first."""
    with store.snapshot() as db:
        return [_step(db, attempt) for attempt in all_attempts(db, run_id)]


def _step(db: sqlite3.Connection, attempt: Attempt) -> Step:
    tools = attempt.result.get("tools", ()) if attempt.seat else ()
    return Step(
        name=attempt.name,
        title=step_in_words(db, attempt.name),
        attempt=attempt.attempt,
        is_repair=attempt.is_repair,
        status=attempt.status,
        outcome=attempt.outcome,
        seat=attempt.seat,
        provider=attempt.provider,
        model=attempt.result.get("answering_model") or attempt.model,
        usage=attempt.usage,
        tools=[ToolPreview.model_validate(tool) for tool in tools],
        began_at=attempt.began_at,
        ended_at=attempt.ended_at,
    )
