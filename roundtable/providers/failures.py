"""Classifies the failures of every backend in the same way. Each message ends with what to do next."""

import contextlib
import email.utils
import math
import re
import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Self

from roundtable.core.errors import RoundtableError
from roundtable.core.text import one_line
from roundtable.journal.records import Failure, FailureCode, FailureKind

MAX_RETRY_S = 300  # a request to wait longer than this counts as a usage limit
_MAX_RESET_S = 10 * 366 * 86400  # a later time is an error, such as milliseconds given as seconds

_USAGE_LIMIT = re.compile(
    r"usage[ _]limit|insufficient_quota|exceeded your current quota|daily quota|credit balance|out of credits"
    r"|spend(ing)? limit|hit your [\w -]{0,20}limit|RequestsPerDay",
    re.IGNORECASE,
)
_NO_LOGIN = re.compile(
    r"not (logged|signed) in|authentication (is )?required|UNAUTHENTICATED|API key not valid|invalid api key",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|(prompt|input|request) (is )?too[ _](long|large)|too many tokens"
    r"|exceeds the maximum (length|number of tokens)|maximum prompt length",
    re.IGNORECASE,
)
_RESET_DELAY = re.compile(
    r"(?:again|retry|resets?) (?:in|after) ((?:\d{1,7}(?:\.\d+)? ?[dhms][a-z]*[ ,]*){1,4})", re.IGNORECASE
)
_RESET_CLOCK = re.compile(
    r"(?:again at|resets(?: at)?) "
    r"(?:(?P<month>[a-z]{3})[a-z]* (?P<day>\d\d?)[a-z]*,? (?:(?P<year>\d{4}),? )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap])m",
    re.IGNORECASE,
)
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_ADVICE: dict[FailureKind, str] = {
    "transient": "If this lasts, check the provider's address and status, or give the agent a `fallback`",
    "timeout": "Raise the agent's timeout_s, or give it a `fallback`",
    "usage_limit": "Resume then, or give the agent a `fallback` or `on_usage_limit: wait`",
    "no_login": "Log in, or set a valid key",
    "rejected": "Check the agent's `model` and the provider's settings",
}


class ProviderError(RoundtableError):
    """A model call failed. `failure` is the record of it that the journal stores."""

    def __init__(
        self,
        kind: FailureKind,
        what: str,
        *,
        advice: str | None = None,
        retry_at: float | None = None,
        code: FailureCode | None = None,
    ) -> None:
        if retry_at and not 0 < retry_at < time.time() + _MAX_RESET_S:
            retry_at = None
        sentences = [one_line(what, 600).rstrip(".")]
        if kind == "usage_limit":
            sentences = [f"usage limit: {sentences[0]}", _reset_notice(retry_at)]
        sentences.append(_ADVICE.get(kind, "") if advice is None else advice)
        super().__init__(". ".join(filter(None, sentences)))
        self.failure = Failure(kind=kind, message=str(self), retry_at=retry_at, code=code)

    @classmethod
    def from_failure(cls, failure: Failure) -> Self:
        """Rebuild an error that was raised on another machine, with its message unchanged."""
        error = cls("rejected", failure.message, advice="")
        error.failure = failure
        return error


def _reset_notice(moment: float | None) -> str:
    if moment is None:
        return "It does not say when it resets"
    return time.strftime("It resets at %Y-%m-%d %H:%M %Z", time.localtime(moment))


def classify(status: int | None, message: str, wait_s: float | None = None) -> FailureKind:
    """Return the kind of failure that a vendor's HTTP status, message and retry delay amount to.

    `status` is None if the server was not reached, or if the reply broke off.
    """
    is_temporary = status is None or status in (408, 409, 429) or not 300 <= status < 500
    if is_temporary and (wait_s or 0) > MAX_RETRY_S:
        return "usage_limit"
    if status == 402 or _USAGE_LIMIT.search(message):
        # Google uses the same words for its per-minute limit as for an exhausted quota.
        return "transient" if "PerMinute" in message and "PerDay" not in message else "usage_limit"
    if status in (401, 403) or _NO_LOGIN.search(message):
        return "no_login"
    return "transient" if is_temporary else "rejected"


def failure_code(vendor_message: str) -> FailureCode | None:
    """Return the code for the cause that a vendor's error message names, or None if it has no code."""
    return "context_overflow" if _OVERFLOW.search(vendor_message) else None


def retry_after(headers: Mapping[str, str], message: str) -> float | None:
    """Return the seconds to wait, from Retry-After or else the vendor's message, or None if neither says."""
    in_body = re.search(r"retryDelay\W+([\d.]+)s", message)
    value = headers.get("retry-after") or (in_body[1] if in_body else "")
    for seconds in (float, lambda date: email.utils.parsedate_to_datetime(date).timestamp() - time.time()):
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(wait_s := seconds(value)):
                return min(max(wait_s, 0), 366 * 86400)
    moment = reset_time(message, time.time())
    return None if moment is None else max(moment - time.time(), 0)


def reset_time(message: str, now: float) -> float | None:
    """Return the time at which a vendor's message says that a limit resets, in seconds since the epoch.

    It reads forms such as "try again in 2h 5m", "try again at 7:53 AM" and "resets Dec 27th, 2026 7pm".
    The result is None if the message gives no such time.
    """
    if delay := _RESET_DELAY.search(message):
        amounts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[dhms])", delay[1].lower())
        return now + sum(float(amount) * _SECONDS_IN[unit] for amount, unit in amounts)
    if not (clock := _RESET_CLOCK.search(message)):
        return None
    with contextlib.suppress(ValueError):
        hour = int(clock["hour"]) % 12 + 12 * (clock["half"].lower() == "p")
        day = datetime.fromtimestamp(now)
        if clock["month"]:
            day = datetime.strptime(
                f"{clock['month']} {clock['day']} {clock['year'] or day.year}", "%b %d %Y"
            )
        moment = day.replace(hour=hour, minute=int(clock["minute"] or 0), second=59, microsecond=0)
        return (
            moment if moment.timestamp() > now or clock["month"] else moment + timedelta(days=1)
        ).timestamp()
    return None


class CutShort(ProviderError):
    """The reply reached the agent's max_tokens."""


def cut_short(max_tokens: int) -> ProviderError:
    """Return the error for a reply that reached the agent's max_tokens."""
    return CutShort(
        "invalid_output",
        f"the reply was cut off at {max_tokens} tokens",
        advice="It must be shorter, or the agent's max_tokens higher",
    )


def refusal(reason: str) -> ProviderError:
    """Return the error for a model that refused to answer."""
    advice = "Reword the objective, or give the agent a `fallback`"
    return ProviderError("rejected", f"the model refused: {reason}", advice=advice)
