"""The few steps of a run that statistics need, read without their prompts, replies and test output."""

import json
import sqlite3
from dataclasses import dataclass
from typing import Any, NamedTuple

from roundtable.workflows.attempts.records import CHOICE_STEP, SWITCH_STEP
from roundtable.workflows.pipeline import delivery

_STEPS = f"""
    SELECT name, status, seat, provider, model, result, failure, input_tokens + output_tokens AS tokens,
           cost_usd, cost_estimated, began_at, ended_at
    FROM steps WHERE run_id = ? AND (
        seat IS NOT NULL OR status = 'done' AND (
            name = '{delivery.STEP}' OR name GLOB '*{CHOICE_STEP}' OR name GLOB '*{SWITCH_STEP}'
            OR (name GLOB '*/review-*' OR name GLOB '*/land-*')))
    ORDER BY rowid"""


class Model(NamedTuple):
    provider: str
    model: str  # as the provider named it in its answer; empty if it is a CLI's unnamed default


@dataclass(frozen=True)
class Effort:
    """What some calls have cost, and how long they took."""

    calls: int = 0
    seconds: float = 0
    known_cost_usd: float = 0
    unpriced_calls: int = 0
    estimated_calls: int = 0  # those whose cost comes from list prices

    def __add__(self, other: "Effort") -> "Effort":
        return Effort(
            self.calls + other.calls,
            self.seconds + other.seconds,
            self.known_cost_usd + other.known_cost_usd,
            self.unpriced_calls + other.unpriced_calls,
            self.estimated_calls + other.estimated_calls,
        )

    @property
    def cost_usd(self) -> float | None:
        """The whole cost, or None if that of any call is unknown."""
        return None if self.unpriced_calls else self.known_cost_usd


class Call(NamedTuple):
    """One attempt at a model call."""

    name: str
    seat: str
    model: Model
    has_answered: bool
    has_tried: bool  # it answered, or failed by its own doing and not by an outage, a limit or a crash
    effort: Effort
    began_at: float


class Result(NamedTuple):
    """A finished step that calls no model."""

    name: str
    value: dict[str, Any]


Step = Call | Result


def steps_of(db: sqlite3.Connection, run_id: str) -> list[Step]:
    """Return a run's calls, and the results that tell what became of them, in the order of their start."""
    rows = [(row, json.loads(row["result"] or "{}")) for row in db.execute(_STEPS, (run_id,))]
    # A call that failed may lack the model's full name, which another call to the same model has.
    names = {(row["provider"], row["model"]): name for row, of in rows if (name := of.get("answering_model"))}
    return [
        _call(row, result.get("answering_model") or names.get((row["provider"], row["model"])))
        if row["seat"]
        else Result(row["name"], result)
        for row, result in rows
    ]


def _call(row: sqlite3.Row, answering_model: str | None) -> Call:
    has_answered, failure = row["status"] == "done", json.loads(row["failure"] or "{}")
    is_own_failure = (
        failure.get("kind") in ("invalid_output", "timeout") or failure.get("code") == "out_of_turns"
    )
    effort = Effort(
        calls=1,
        seconds=max((row["ended_at"] or 0) - row["began_at"], 0) if row["status"] != "lost" else 0,
        known_cost_usd=row["cost_usd"] or 0,
        unpriced_calls=int(row["cost_usd"] is None and (has_answered or row["tokens"] > 0)),
        estimated_calls=row["cost_estimated"],
    )
    model = Model(row["provider"] or "", answering_model or row["model"] or "")
    has_tried = has_answered or (is_own_failure and not failure.get("outage"))
    return Call(row["name"], row["seat"], model, has_answered, has_tried, effort, row["began_at"])
