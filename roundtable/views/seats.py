"""The seats and the connected agents, with what each is doing."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from roundtable.journal.budget import Spend, rate_limited_providers, spend_by_seat
from roundtable.journal.messages import roster_of
from roundtable.journal.records import Run
from roundtable.table.tasks import UNDER_WAY
from roundtable.views.steps import open_calls
from roundtable.views.store import MAX_ROWS, Store


@dataclass(frozen=True)
class Calling:
    """The seat has a model call in flight."""

    step_title: str
    since: float
    kind: Literal["calling"] = "calling"


@dataclass(frozen=True)
class HoldingTask:
    """The seat has a task under way, and no call in flight."""

    task_title: str
    is_in_review: bool
    since: float
    kind: Literal["holding_task"] = "holding_task"


@dataclass(frozen=True)
class RateLimited:
    """The seat's provider has reached a usage limit."""

    until: float
    kind: Literal["rate_limited"] = "rate_limited"


SeatActivity = Calling | HoldingTask | RateLimited


@dataclass(frozen=True)
class SeatView:
    """A seat, or an agent that has connected by itself."""

    name: str
    provider: str
    activity: SeatActivity | None  # None if it is idle
    spent: Spend | None  # in the runs that were asked about


def seat_views(
    store: Store, runs: Sequence[Run], configured: Mapping[str, str], *, is_live: bool
) -> list[SeatView]:
    """Return the seats of `runs`, the agents with a living session, and the `configured` agents.

    `configured` maps agents to providers. `is_live` means a supervisor runs; if not, no call is in flight.
    Seats that have spent something or are busy come first. Within each group, the order is as configured.
    """
    with store.snapshot() as db:
        sessions = db.execute(f"SELECT * FROM sessions WHERE stale_at IS NOT NULL LIMIT {MAX_ROWS}")
        connected = {each["agent_id"]: each["provider"] or each["adapter"] for each in sessions}
        providers, spent = {**configured, **connected}, _spent_by_seat(db, runs)
        own = [
            seat for run in runs if run.kind in ("pipeline", "team") for seat in roster_of(db, run.id).seats
        ]
        if not providers.keys() >= {*own, *spent}:  # a run of `do` or of a project file brings its own seats
            providers = dict.fromkeys(own, "") | _providers_used(db, runs) | providers
        activities: dict[str, SeatActivity] = {**_rate_limited(db, runs, providers)} if is_live else {}
        for task in db.execute(f"SELECT * FROM tasks WHERE status IN {UNDER_WAY} LIMIT {MAX_ROWS}"):
            holding = HoldingTask(task["title"], task["status"] == "in_review", task["updated_at"])
            activities.setdefault(task["assigned_agent_id"], holding)
        for call in open_calls(store) if is_live else ():
            providers[call.seat or ""] = call.provider
            activities[call.seat or ""] = Calling(call.title, call.began_at)
    names = dict.fromkeys(filter(None, [*spent, *connected, *activities, *providers]))
    seats = [SeatView(name, providers.get(name, ""), activities.get(name), spent.get(name)) for name in names]
    order = {name: place for place, name in enumerate(configured)}
    return sorted(
        seats, key=lambda seat: (not (seat.spent or seat.activity), order.get(seat.name, len(order)))
    )


def _spent_by_seat(db: sqlite3.Connection, runs: Sequence[Run]) -> dict[str, Spend]:
    spent: dict[str, Spend] = {}
    for run in runs:
        for seat, more in spend_by_seat(db, run.id).items():
            spent[seat] = spent[seat] + more if seat in spent else more
    return spent


def _providers_used(db: sqlite3.Connection, runs: Sequence[Run]) -> dict[str, str]:
    query = "SELECT seat, provider, max(rowid) FROM steps WHERE run_id = ? AND seat NOTNULL GROUP BY seat"
    return {seat: provider or "" for run in runs for seat, provider, _ in db.execute(query, (run.id,))}


def _rate_limited(
    db: sqlite3.Connection, runs: Sequence[Run], providers: Mapping[str, str]
) -> dict[str, RateLimited]:
    resets: dict[str, float] = {}
    for run in runs:
        if run.status == "running":
            resets |= rate_limited_providers(db, run.id, time.time())
    return {seat: RateLimited(resets[provider]) for seat, provider in providers.items() if provider in resets}
