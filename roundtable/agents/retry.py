"""Retry, repair or fall back: a pure function of a step's attempts, so a restart decides just the same."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from roundtable.config.schema import Agent
from roundtable.core.errors import Halted
from roundtable.journal.budget import MAX_LOST, reset_of
from roundtable.journal.records import Attempt

MAX_BACKOFF_S = 300.0


@dataclass(frozen=True)
class RetryDecision:
    not_before: float = 0
    repair: Attempt | None = None


def next_retry(attempts: Sequence[Attempt], agent: Agent) -> RetryDecision | None:
    """How to ask this provider next, given its attempts at this prompt; None if it has had its chances."""
    failed = [(each, each.failure) for each in attempts if each.failure and not each.written_off]
    if sum(each.status == "lost" and not each.written_off for each in attempts) >= MAX_LOST:
        return None
    if not failed:
        return RetryDecision()
    counts = Counter(failure.kind for _, failure in failed)
    outages = counts["transient"] + counts["timeout"]
    if counts["no_login"] or counts["rejected"] or counts["invalid_output"] > 1 or outages > agent.retries:
        return None
    repair = next((each for each, failure in failed if failure.kind == "invalid_output"), None)
    last, failure = failed[-1]
    ended_at = last.ended_at or 0
    if failure.kind in ("transient", "timeout"):
        backoff_s = min(agent.retry_backoff_s * 3 ** min(outages - 1, 20), MAX_BACKOFF_S)
        return RetryDecision(failure.retry_at or ended_at + backoff_s, repair)
    if failure.kind == "usage_limit":
        if agent.on_usage_limit == "wait":
            return RetryDecision(reset_of(failure, ended_at), repair)
        if agent.on_usage_limit == "halt":
            raise Halted("usage_limit", f"{last.provider}: {failure.message}")
        return None
    return RetryDecision(repair=repair)
