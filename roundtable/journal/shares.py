"""How the calls in flight share what is left under the caps on tokens and cost.

A call holds a share of the budget from its start to its end, and asks for more if it outgrows that. A call
whose share does not fit beside the others waits for them. So a reply is cut short only when the run has no
more to give, and not because other calls might have needed it.
"""

import sqlite3
from typing import NamedTuple

from pydantic import BaseModel

from roundtable.journal.budget import Allowance, Limit, Share, allowance, amount_of, limits
from roundtable.journal.records import Run, Usage
from roundtable.store.writer import NotYet

# A prompt's size is only an estimate, so a call that is made at all may write this much, if the cap has it.
MIN_OUTPUT_TOKENS = 256
GROWTH = 1.1  # a share grows to this multiple of what the call has used, so that it need not ask often


class Demand(BaseModel):
    """What a call may need of the budget."""

    # With `max_output_tokens`, the most that it can use. Without, a guess, for want of earlier calls.
    usage: Usage = Usage()
    max_output_tokens: int | None = None  # None for an agent CLI, whose output cannot be limited
    # For a CLI that is told its cost limit as it starts: among how many calls to divide what is left.
    cost_divided_by: int | None = None


class Growth(BaseModel):
    """The answer to a call that has outgrown its share."""

    share: Share = {}
    stopped_by: str | None = None  # the cap that has no room for it


class Call(NamedTuple):
    """A model call that is about to begin."""

    step: str
    provider: str
    prompt: Usage
    demand: Demand


def admit(db: sqlite3.Connection, run: Run, call: Call, now: float) -> Allowance:
    """Return how much a call may use, with its share.

    Raises `Halted` if the run has no room for it, and `NotYet` if it must wait for calls in flight.
    """
    allowed = allowance(db, run, call.provider, now, call.prompt)
    if not (caps := limits(db, run, call.provider)):
        return allowed
    share = _expected_use(db, run, call)
    for limit in caps:
        if share[limit.measure] <= max(limit.free, 0):
            continue
        if limit.held:
            raise NotYet
        _lower_output_limit(db, run, call, limit, allowed)
    if (parts := call.demand.cost_divided_by) and allowed.cost_usd is not None:
        equal_part = min(min(each.left / parts, each.free) for each in caps if each.measure == "cost_usd")
        share["cost_usd"] = allowed.cost_usd = min(max(share["cost_usd"], equal_part), allowed.cost_usd)
    allowed.share = {limit.measure: share[limit.measure] for limit in caps}
    return allowed


def grow(db: sqlite3.Connection, run: Run, provider: str, share: Share, used: Usage) -> Growth:
    """Return a share that covers what a call has used, if the other calls in flight leave room for it."""
    grown = {measure: max(held, amount_of(used, measure) * GROWTH) for measure, held in share.items()}
    for limit in limits(db, run, provider):
        if limit.measure not in share:  # the run was resumed with another budget since the call began
            continue
        room = share[limit.measure] + max(limit.free, 0)
        if amount_of(used, limit.measure) > room:
            return Growth(stopped_by=limit.key)
        grown[limit.measure] = min(grown[limit.measure], room)
    return Growth(share=grown)


def _expected_use(db: sqlite3.Connection, run: Run, call: Call) -> Share:
    """Return what a call is likely to use, going by the run's earlier calls where it has no known bound.

    A call that was stopped at its share asks for twice what it had used, so that it is seldom stopped again.
    """
    stopped = "name = :step AND NOT written_off AND json_extract(failure, '$.kind') = 'stopped'"
    usual_tokens, usual_cost, stopped_tokens, stopped_cost = db.execute(
        f"""SELECT avg(input_tokens + output_tokens) FILTER (WHERE status = 'done'),
                   avg(cost_usd) FILTER (WHERE status = 'done'),
                   max(input_tokens + output_tokens) FILTER (WHERE {stopped}),
                   max(cost_usd) FILTER (WHERE {stopped})
            FROM steps WHERE run_id = :run AND provider = :provider""",
        {"run": run.id, "provider": call.provider, "step": call.step},
    ).fetchone()
    tokens, cost = call.demand.usage.tokens, call.demand.usage.cost_usd
    if call.demand.max_output_tokens is None and usual_tokens is not None:
        tokens, cost = max(usual_tokens, call.prompt.tokens), max(usual_cost or 0, call.prompt.cost_usd or 0)
    elif cost is None:
        cost = usual_cost or 0
    return {"tokens": max(tokens, 2 * (stopped_tokens or 0)), "cost_usd": max(cost, 2 * (stopped_cost or 0))}


def _lower_output_limit(
    db: sqlite3.Connection, run: Run, call: Call, limit: Limit, allowed: Allowance
) -> None:
    """Limit the reply to what is left under a cap. Raises `Halted` if that has already cut a reply short."""
    most = call.demand.max_output_tokens
    for_prompt = amount_of(call.prompt, limit.measure)
    for_output = amount_of(call.demand.usage, limit.measure) - for_prompt
    if not most or for_output <= 0:
        return
    per_token = for_output / most
    fitting = max((limit.left - for_prompt) / per_token, min(limit.left / per_token, MIN_OUTPUT_TOKENS), 1)
    if fitting >= (allowed.output_tokens or most):
        return
    query = """SELECT 1 FROM steps
               WHERE run_id = ? AND NOT written_off AND json_extract(failure, '$.code') = 'cut_by_cap'"""
    if db.execute(query, (run.id,)).fetchone():
        raise limit.halt("has no room for a whole reply")
    allowed.output_tokens, allowed.output_limited_by = int(fitting), limit.key
