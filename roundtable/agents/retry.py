"""Choosing between a retry, a repair and the fallback provider.

The choice depends only on the step's stored attempts, so a restarted run makes the same one.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from roundtable.agents.question import Question, Request
from roundtable.config.schema import Agent
from roundtable.core.errors import Halted, SeatFailed
from roundtable.journal.budget import MAX_LOST, reset_of
from roundtable.journal.records import Attempt, Failure
from roundtable.providers.turn import Turn

MAX_BACKOFF_S = 300.0


class PromptTooLong(SeatFailed):
    """A seat failed, and one of its providers said that the prompt does not fit the model's window."""


@dataclass(frozen=True)
class RetryDecision:
    """When to make the next attempt, and which invalid reply it should repair, if any."""

    not_before: float = 0
    repair: Attempt | None = None


def choose_request(
    question: Question, requests: Sequence[Request], attempts: Sequence[Attempt], resets: Mapping[str, float]
) -> tuple[Request, RetryDecision]:
    """Return the first of `requests` whose provider may still be asked, and how to ask it.

    `resets` holds the time at which each rate-limited provider is free again. When no provider is left,
    this raises `Halted` if a usage limit is the cause, and `SeatFailed` otherwise.
    """
    last_resort = requests[-1].turn.agent
    # If the last provider is set to wait out a usage limit, wait for whichever provider resets first.
    waits = last_resort.on_usage_limit == "wait"
    delayed: list[tuple[Request, RetryDecision]] = []
    reasons, failures, is_rate_limited = [], list[Failure](), False
    for request in requests:
        turn = request.turn
        own_attempts = [attempt for attempt in attempts if attempt.input_hash == request.input_hash]
        decision = next_retry(own_attempts, last_resort if waits else turn.agent)
        if not decision:
            reasons.append(_reason(own_attempts[-1]))
            failures += filter(None, [own_attempts[-1].failure])
            continue
        if not (reset_at := resets.get(turn.provider_name, 0)):
            return request, decision
        is_rate_limited = True
        reasons.append(f"{turn.provider_name} is at its usage limit")
        if waits:
            delayed.append((request, replace(decision, not_before=max(decision.not_before, reset_at))))
        if turn.agent.on_usage_limit != "fallback":
            break
    if delayed:
        return min(delayed, key=lambda choice: choice[1].not_before)
    why = "; then ".join(reasons)
    if is_rate_limited or any(failure.kind == "usage_limit" for failure in failures):
        raise Halted("usage_limit", why)
    is_too_long = any(failure.code == "context_overflow" for failure in failures)
    raise (PromptTooLong if is_too_long else SeatFailed)(question.seat, question.step, why)


def next_retry(attempts: Sequence[Attempt], agent: Agent) -> RetryDecision | None:
    """Return how to ask a provider again, given its attempts at one prompt, or None to give up on it."""
    counted = [each for each in attempts if not each.ignored_for_retry]
    if sum(each.status == "lost" for each in counted) >= MAX_LOST:
        return None
    if not (failed := [(each, each.failure) for each in counted if each.failure]):
        return RetryDecision()
    # A reply that was cut while thinking is not repaired: `with_room_to_think` gives it more room.
    counts = Counter(failure.kind for _, failure in failed if failure.code != "cut_while_thinking")
    outages = counts["transient"] + counts["timeout"]
    if counts["no_login"] or counts["rejected"] or counts["invalid_output"] > 1 or outages > agent.retries:
        return None
    repair = reply_to_repair(attempts)
    last, failure = failed[-1]
    ended_at = last.ended_at or 0
    if failure.kind in ("transient", "timeout"):
        backoff_s = min(agent.retry_backoff_s * 3 ** min(outages - 1, 20), MAX_BACKOFF_S)
        return RetryDecision(failure.retry_at or ended_at + backoff_s, repair)
    if failure.kind == "usage_limit":
        if agent.on_usage_limit == "wait":
            return RetryDecision(last.parks_until or reset_of(failure, ended_at), repair)
        if agent.on_usage_limit == "halt":
            raise Halted("usage_limit", f"{last.provider}: {failure.message}")
        return None
    return RetryDecision(repair=repair)


def reply_to_repair(attempts: Sequence[Attempt]) -> Attempt | None:
    """Return the attempt whose invalid reply the next one should repair, given the attempts at one prompt."""
    for each in attempts:
        failure = None if each.ignored_for_retry else each.failure
        if failure and failure.kind == "invalid_output" and failure.code != "cut_while_thinking":
            return each
    return None


def with_room_to_think(request: Request, attempts: Sequence[Attempt]) -> Turn:
    """Return the request's turn, with more room for each of its replies that was cut while thinking."""
    turn = request.turn
    for each in attempts:
        if (
            each.input_hash == request.input_hash
            and each.failure
            and each.failure.code == "cut_while_thinking"
        ):
            turn = turn.with_more_room()
    return turn


def _reason(attempt: Attempt) -> str:
    who, why = f"{attempt.provider}: ", attempt.failure.message if attempt.failure else attempt.outcome
    return who + why.removeprefix(who)
