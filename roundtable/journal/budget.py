"""What a run has spent, and whether it may make another call. The writer checks this in its transaction."""

import operator
import sqlite3
import time
from dataclasses import astuple, dataclass
from typing import Literal, NamedTuple

from pydantic import BaseModel

from roundtable.config.schema import Caps
from roundtable.core.errors import Halted
from roundtable.core.text import duration, plural
from roundtable.journal.records import Failure, Run, Usage

# A prompt's size is an estimate, so a call is refused only if it would pass a cap by more than this.
ESTIMATE_SLACK_TOKENS = 1000
MAX_LOST = 5  # a call that kills its seat each time must not be paid for without end
UNKNOWN_RESET_S = 300.0
MIN_LIMIT_WAIT_S = 1.0
LIMIT_PROBE_S = 900.0
# A call that met a usage limit, or that an outage left unanswered in an unattended run, is not one of
# max_calls. Any tokens that it used are counted.
_IS_COUNTED = "parks_until IS NULL AND NOT unanswered"
_SPEND = f"""count(*) FILTER (WHERE {_IS_COUNTED}), total(input_tokens + output_tokens), total(cost_usd),
             count(*) FILTER (WHERE cost_usd IS NULL AND {_IS_COUNTED}), total(cost_estimated)"""

Measure = Literal["tokens", "cost_usd"]
Share = dict[Measure, float]  # the part of the budget that a call in flight holds; see `shares`


@dataclass(frozen=True)
class Spend:
    """The totals of some model calls."""

    calls: int
    tokens: int
    known_cost_usd: float
    unpriced_calls: int
    estimated_calls: int = 0  # those whose cost comes from list prices

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(*map(operator.add, astuple(self), astuple(other)))

    @property
    def cost(self) -> str:
        """The cost as text for the user, with a remark if it is an estimate or partly unknown."""
        if self.calls and self.unpriced_calls == self.calls:
            return "cost unknown"
        amount = dollars(self.known_cost_usd) + (" estimated" if self.estimated_calls else "")
        return amount + (", partly unknown" if self.unpriced_calls else "")


class Allowance(BaseModel):
    """How much one call may use before it is stopped. None means no limit."""

    tokens: int | None = None
    cost_usd: float | None = None
    seconds: float | None = None
    share: Share = {}  # only the measures that have a cap
    output_tokens: int | None = None  # set if a cap leaves less than the agent's max_tokens for the reply
    output_limited_by: str | None = None  # that cap


class Limit(NamedTuple):
    """One cap on tokens or on cost, and what counts against it."""

    key: str  # under `budget`
    measure: Measure
    cap: float
    used: float  # by the calls that have ended
    held: float  # by the calls in flight

    @property
    def left(self) -> float:
        return self.cap - self.used

    @property
    def free(self) -> float:
        return self.left - self.held

    def halt(self, state: str) -> Halted:
        return _halt(self.key, state, self.used, self.cap)


# The flags of `do` and `continue` that set a cap, by its key.
CAP_FLAGS: dict[str | None, str] = {"max_calls": "--max-calls N", "max_cost_usd": "--max-cost USD"}


def is_a_cap(halted_by: str | None) -> bool:
    """Return whether a run's `halted_by` is a key of `budget` that must be raised before it can resume."""
    return halted_by not in (None, "usage_limit", "max_pause_s")


def amount_of(usage: Usage, measure: Measure) -> float:
    return usage.tokens if measure == "tokens" else usage.cost_usd or 0


def dollars(amount: float) -> str:
    """Format a dollar amount, with four decimals if it is under $1 and two would round it."""
    return f"${amount:.4f}" if 0 < amount < 1 and round(amount, 2) != round(amount, 4) else f"${amount:,.2f}"


def bill(run: Run, spent: Spend) -> str:
    """Return one line with the run's calls, tokens, cost and time, each beside its cap."""
    caps = run.budget
    measures = (
        (plural(spent.calls, "call"), caps.max_calls is not None and f"{caps.max_calls:,}"),
        (plural(spent.tokens, "token"), caps.max_tokens is not None and f"{caps.max_tokens:,}"),
        (spent.cost, caps.max_cost_usd is not None and dollars(caps.max_cost_usd)),
        (duration(run.seconds_at(time.time())), caps.max_seconds is not None and duration(caps.max_seconds)),
    )
    return " · ".join(f"{used} (cap {cap})" if cap else used for used, cap in measures)


def spend(
    db: sqlite3.Connection,
    run_id: str,
    provider: str | None = None,
    *,
    open_too: bool = True,
    without: str = "",
) -> Spend:
    """Return what a run has spent, in all or with one provider.

    A call that is still open counts as what it is known to have used so far, unless `open_too` is False.
    The steps whose names match the glob `without` are left out.
    """
    row = db.execute(
        f"""SELECT {_SPEND} FROM steps WHERE run_id = ? AND seat IS NOT NULL
            AND provider = coalesce(?, provider) AND (? OR status != 'open') AND name NOT GLOB ?""",
        (run_id, provider, open_too, without),
    ).fetchone()
    return _spend(*row)


def spend_by_seat(db: sqlite3.Connection, run_id: str) -> dict[str, Spend]:
    """Return what each seat has spent, in the order of their first calls."""
    query = f"""SELECT seat, {_SPEND} FROM steps WHERE run_id = ? AND seat IS NOT NULL
                GROUP BY seat ORDER BY min(rowid)"""
    return {seat: _spend(*measures) for seat, *measures in db.execute(query, (run_id,))}


def _spend(calls: int, tokens: float, cost_usd: float, unpriced_calls: int, estimated_calls: float) -> Spend:
    return Spend(calls, int(tokens), round(cost_usd, 9), unpriced_calls, int(estimated_calls))


def reset_of(usage_limit: Failure, met_at: float) -> float:
    """Return when a provider that reported a usage limit at `met_at` may be asked again."""
    return max(usage_limit.retry_at or met_at + UNKNOWN_RESET_S, met_at + MIN_LIMIT_WAIT_S)


def next_probe(usage_limit: Failure, met_at: float) -> float:
    """Return when a table tries a provider again: at its reset, or sooner if that is far off.

    The reset time may be wrong, or the user may buy more credit. A refused call costs nothing.
    """
    return min(reset_of(usage_limit, met_at), met_at + LIMIT_PROBE_S)


def rate_limited_providers(db: sqlite3.Connection, run_id: str, now: float) -> dict[str, float]:
    """Return the providers that are at a usage limit in this run, each with the time of its next try."""
    query = """SELECT provider, max(parks_until) FROM steps
               WHERE run_id = ? AND parks_until > ? AND NOT written_off GROUP BY provider"""
    return {provider: until for provider, until in db.execute(query, (run_id, now))}  # noqa: C416


def allowance(db: sqlite3.Connection, run: Run, provider: str, now: float, prompt: Usage) -> Allowance:
    """Return the most that the next call could use. Raises `Halted` if a cap has no room for its prompt."""
    for prefix, caps, only in _scopes(run, provider):
        if caps.max_calls is not None:
            _left(f"{prefix}max_calls", caps.max_calls, spend(db, run.id, only).calls)
    sure_part = max(prompt.tokens - ESTIMATE_SLACK_TOKENS, 0) / max(prompt.tokens, 1)
    left: dict[Measure, list[float]] = {"tokens": [], "cost_usd": []}
    for key, measure, cap, used, _ in limits(db, run, provider):
        left[measure] += _left(key, cap, used, amount_of(prompt, measure) * sure_part)
    return Allowance(
        tokens=min(map(int, left["tokens"]), default=None),
        cost_usd=min(left["cost_usd"], default=None),
        seconds=seconds_left(run, now),
    )


def limits(db: sqlite3.Connection, run: Run, provider: str) -> list[Limit]:
    """Return the caps on tokens and cost that apply to a call to this provider."""
    query = """SELECT total(share_tokens), total(share_cost_usd) FROM steps
               WHERE status = 'open' AND +run_id = ? AND provider = coalesce(?, provider)"""
    found = []
    for prefix, caps, only in _scopes(run, provider):
        if caps.max_tokens is None and caps.max_cost_usd is None:
            continue
        ended = spend(db, run.id, only, open_too=False)
        held_tokens, held_cost = db.execute(query, (run.id, only)).fetchone()
        if (cap := caps.max_tokens) is not None:
            found.append(Limit(f"{prefix}max_tokens", "tokens", cap, ended.tokens, held_tokens))
        if (usd := caps.max_cost_usd) is not None:
            found.append(Limit(f"{prefix}max_cost_usd", "cost_usd", usd, ended.known_cost_usd, held_cost))
    return found


def exceeded_caps(db: sqlite3.Connection, run: Run, without: str = "") -> list[Halted]:
    """Return a halt for each cap on calls, tokens or cost that the run has gone beyond. See `spend`."""
    exceeded = []
    for prefix, caps, only in _scopes(run, *run.budget.per_provider):
        if (caps.max_calls, caps.max_tokens, caps.max_cost_usd) == (None, None, None):
            continue
        spent = spend(db, run.id, only, open_too=False, without=without)
        for key, cap, used in (
            ("max_calls", caps.max_calls, spent.calls),
            ("max_tokens", caps.max_tokens, spent.tokens),
            ("max_cost_usd", caps.max_cost_usd, spent.known_cost_usd),
        ):
            if cap is not None and used > cap:
                exceeded.append(_halt(prefix + key, "is exceeded", used, cap))
    return exceeded


def _scopes(run: Run, *providers: str) -> list[tuple[str, Caps, str | None]]:
    """Return the run's caps and these providers' own, each with its keys' prefix and its provider."""
    own = run.budget.per_provider
    return [("", run.budget, None)] + [
        (f"per_provider.{name}.", own[name], name) for name in providers if name in own
    ]


def seconds_left(run: Run, now: float) -> float | None:
    """Return the time left under `max_seconds`, or None with no such cap. Raises `Halted` if it is up."""
    return min(_left("max_seconds", run.budget.max_seconds, run.seconds_at(now)), default=None)


def _left(key: str, cap: float | None, used: float, needed: float = 0) -> list[float]:
    """Return what is left under one cap, as a list that is empty if there is no cap. Raises `Halted`."""
    if cap is None:
        return []
    if used + needed >= cap:
        state = "is reached" if used >= cap else "has no room for the next prompt"
        raise _halt(key, state, used, cap)
    return [cap - used]


def _halt(key: str, state: str, used: float, cap: float) -> Halted:
    return Halted(key, f"budget.{key} {state}: {round(used, 4):,.10g} used of {cap:,.10g}")
