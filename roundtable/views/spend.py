"""What a run has spent: in all, against its caps, and by seat."""

import time
from dataclasses import dataclass, replace
from typing import Literal

from roundtable.journal.budget import Spend, bill, exceeded_caps, spend, spend_by_seat
from roundtable.journal.records import Run
from roundtable.views.store import Store

Measure = Literal["calls", "tokens", "cost", "seconds"]
_BY_SEAT_AND_MODEL = """
    SELECT seat, provider,
           coalesce(nullif(json_extract(result, '$.answering_model'), ''), model) AS answering_model,
           sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
           sum(cached_tokens) AS cached_tokens, max(estimated) AS estimated
    FROM steps WHERE run_id = ? AND seat IS NOT NULL GROUP BY 1, 2, 3 ORDER BY min(rowid)"""


@dataclass(frozen=True)
class Gauge:
    """How much of one measure a run has used, and the cap on it."""

    measure: Measure
    used: float
    cap: float | None

    @property
    def share(self) -> float:
        """The part of the cap that is used, from 0 to 1. It is 0 if there is no cap."""
        if self.cap is None:
            return 0
        return min(self.used / self.cap, 1) if self.cap else 1


@dataclass(frozen=True)
class RunSpend:
    """A run's totals at one moment."""

    total: Spend
    gauges: list[Gauge]  # one for each measure
    in_words: str  # the gauges as one line of text
    counting_since: float | None  # when these totals were read, or None if the run's clock has stopped
    over_budget: list[str]  # the keys of the caps that the run has gone beyond

    def gauges_at(self, now: float) -> list[Gauge]:
        """Return the gauges with the time brought up to `now`, so that a screen can tick with no query."""
        elapsed = 0 if self.counting_since is None else max(now - self.counting_since, 0)
        return [replace(g, used=g.used + elapsed) if g.measure == "seconds" else g for g in self.gauges]


@dataclass(frozen=True)
class SeatSpend:
    """What one seat has spent in a run."""

    seat: str
    total: Spend
    models: list[tuple[str | None, str | None]]  # provider and model, in the order of first use
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    is_estimated: bool  # some provider did not report its tokens


def run_spend(store: Store, run: Run, as_of: float | None = None) -> RunSpend:
    """Return a run's totals. The time of a run that is still running stops at `as_of`, if that is given."""
    with store.snapshot() as db:
        total, over_budget = spend(db, run.id), [halt.cap for halt in exceeded_caps(db, run)]
    now, caps = time.time(), run.budget
    gauges = [
        Gauge("calls", total.calls, caps.max_calls),
        Gauge("tokens", total.tokens, caps.max_tokens),
        Gauge("cost", total.known_cost_usd, caps.max_cost_usd),
        Gauge("seconds", run.seconds_at(now if as_of is None else as_of), caps.max_seconds),
    ]
    is_counting = as_of is None and run.is_clock_running
    in_words = bill(run, total) + (f" · over budget: {', '.join(over_budget)}" if over_budget else "")
    return RunSpend(total, gauges, in_words, now if is_counting else None, over_budget)


def seat_spends(store: Store, run_id: str) -> list[SeatSpend]:
    """Return each seat's share of a run, in the order of their first calls."""
    with store.snapshot() as db:
        totals, by_model = spend_by_seat(db, run_id), db.execute(_BY_SEAT_AND_MODEL, (run_id,)).fetchall()
    shares = []
    for seat, total in totals.items():
        own = [row for row in by_model if row["seat"] == seat]
        shares.append(
            SeatSpend(
                seat,
                total,
                [(row["provider"], row["answering_model"]) for row in own],
                input_tokens=sum(row["input_tokens"] for row in own),
                output_tokens=sum(row["output_tokens"] for row in own),
                cached_tokens=sum(row["cached_tokens"] for row in own),
                is_estimated=any(row["estimated"] for row in own),
            )
        )
    return shares
