"""Decides whether a seat that has used up its retries has met an outage, and which provider to probe."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from roundtable.agents.question import Request
from roundtable.core.outages import Outage
from roundtable.journal.records import Attempt, Run

# A provider that fails one request so many times, each time after answering another, is not down.
MAX_FAILURES_WHILE_UP = 5


@dataclass(frozen=True)
class Probe:
    """The next try during an outage. It is the real request, so that no call is paid for only to probe."""

    outage: Outage
    request: Request
    not_before: float  # the time that the provider has asked for, or 0


def next_probe(
    db: sqlite3.Connection, run: Run, requests: Sequence[Request], attempts: Sequence[Attempt]
) -> Probe | None:
    """Return how to go on when every provider of a seat has failed, or None if the failure stands.

    It stands if a user is there, if it is this request's own, or if it is a provider's and none has ever
    answered in this run, which points to a mistake in the set-up.
    """
    if not run.is_unattended:
        return None
    failed = [each for each in attempts if each.failure and not each.ignored_for_retry]
    down: list[tuple[float, Probe]] = []
    for request in requests:
        own = [each for each in failed if each.input_hash == request.input_hash]
        if not (own and (failure := own[-1].failure) and (outage := own[-1].outage)):
            continue
        # A 404 may mean a mistyped model or address, unless that model has answered.
        has_worked = _has_had_an_answer(db, run.id, like=own[-1] if failure.kind == "rejected" else None)
        is_down = has_worked and _failures_while_up(db, run.id, own) < MAX_FAILURES_WHILE_UP
        if is_down or outage.is_of_the_machine:
            down.append((own[-1].began_at, Probe(outage, request, failure.retry_at or 0)))
    if not down:
        return None
    _, least_recent = min(down, key=lambda each: each[0])  # a provider and its fallback take turns
    return Probe(down[0][1].outage, least_recent.request, least_recent.not_before)


def _has_had_an_answer(db: sqlite3.Connection, run_id: str, like: Attempt | None) -> bool:
    """Return whether the run has had an answer from the provider and model of `like`, or else from any."""
    query = """SELECT DISTINCT provider, model FROM steps WHERE run_id = ? AND seat IS NOT NULL
               AND (status = 'done' OR json_extract(failure, '$.kind') = 'invalid_output')"""
    answered = [tuple(row) for row in db.execute(query, (run_id,))]
    return (like.provider, like.model) in answered if like else bool(answered)


def _failures_while_up(db: sqlite3.Connection, run_id: str, attempts: Sequence[Attempt]) -> int:
    """Count the attempts that failed although the same model had answered a call since the one before."""
    first = attempts[0]
    answered = db.execute(
        """SELECT began_at FROM steps
           WHERE run_id = ? AND provider = ? AND model = ? AND status = 'done' AND began_at > ?""",
        (run_id, first.provider, first.model, first.began_at),
    ).fetchall()
    return sum(
        any(earlier.began_at < at < later.began_at for (at,) in answered)
        for earlier, later in pairwise(attempts)
    )
