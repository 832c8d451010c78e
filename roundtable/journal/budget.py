"""What a run has spent, and whether it may make another call. Checked inside the writer's transaction."""

import sqlite3
from dataclasses import dataclass

from pydantic import BaseModel

from roundtable.config.schema import Caps
from roundtable.errors import Halted
from roundtable.journal.records import Run


@dataclass(frozen=True)
class Spend:
    calls: int
    tokens: int
    known_cost_usd: float
    unpriced_calls: int

    @property
    def cost(self) -> str:
        if self.calls and self.unpriced_calls == self.calls:
            return "cost unknown"
        return dollars(self.known_cost_usd) + (", partly unknown" if self.unpriced_calls else "")


class Allowance(BaseModel):
    """What one call may use before it is stopped in flight. None is unlimited."""

    tokens: int | None = None
    cost_usd: float | None = None
    seconds: float | None = None


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 1 and round(amount, 2) != round(amount, 4) else f"${amount:,.2f}"


def spend(
    db: sqlite3.Connection, run_id: str, provider: str | None = None, *, open_too: bool = True
) -> Spend:
    """An open call counts at its reservation."""
    row = db.execute(
        """SELECT count(*), total(input_tokens + output_tokens), total(cost_usd), count(*) - count(cost_usd)
           FROM steps WHERE run_id = ? AND seat IS NOT NULL AND provider = coalesce(?, provider)
           AND (? OR status != 'open')""",
        (run_id, provider, open_too),
    ).fetchone()
    return Spend(row[0], int(row[1]), round(row[2], 9), row[3])


def allowance(db: sqlite3.Connection, run: Run, provider: str, now: float) -> Allowance:
    """Raises `Halted` if any cap has been reached."""
    scopes: list[tuple[str, Caps, Spend]] = [("", run.budget, spend(db, run.id))]
    if caps := run.budget.per_provider.get(provider):
        scopes.append((f"per_provider.{provider}.", caps, spend(db, run.id, provider)))
    tokens, cost = [], []
    for prefix, caps, spent in scopes:
        _left(f"{prefix}max_calls", caps.max_calls, spent.calls)
        tokens += _left(f"{prefix}max_tokens", caps.max_tokens, spent.tokens)
        cost += _left(f"{prefix}max_cost_usd", caps.max_cost_usd, spent.known_cost_usd)
    seconds = _left("max_seconds", run.budget.max_seconds, run.seconds_at(now))
    return Allowance(
        tokens=min(map(int, tokens), default=None),
        cost_usd=min(cost, default=None),
        seconds=min(seconds, default=None),
    )


def _left(key: str, cap: float | None, used: float) -> list[float]:
    if cap is None:
        return []
    if used >= cap:
        raise Halted(key, f"budget.{key} is reached: {round(used, 4):,.10g} used of {cap:,.10g}")
    return [cap - used]
