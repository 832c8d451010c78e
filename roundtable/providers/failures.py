"""One vocabulary for every backend's failures. Each message ends with what to do next."""

import re
import time

from roundtable.errors import RoundtableError
from roundtable.journal.records import Failure, FailureKind
from roundtable.text import one_line

LONGEST_RETRY_S = 300  # told to wait longer than this, we have met a usage limit

_USAGE_LIMIT = re.compile(
    r"usage[ _]limit|insufficient_quota|exceeded your current quota|daily quota|credit balance|out of credits"
    r"|spend(ing)? limit|hit your \w* ?limit",
    re.IGNORECASE,
)
_ADVICE: dict[FailureKind, str] = {
    "transient": "If this lasts, check the provider's address and status, or give the agent a `fallback`",
    "timeout": "Raise the agent's timeout_s, or give it a `fallback`",
    "usage_limit": "Resume then, or give the agent a `fallback` or `on_usage_limit: wait`",
    "no_login": "Log in, or set a valid key",
    "rejected": "Check the agent's `model` and the provider's settings",
}


class ProviderError(RoundtableError):
    def __init__(
        self, kind: FailureKind, what: str, *, advice: str | None = None, retry_at: float | None = None
    ) -> None:
        sentences = [one_line(what, 600).rstrip(".")]
        if kind == "usage_limit":
            sentences = [f"usage limit: {sentences[0]}", _reset_notice(retry_at)]
        sentences.append(_ADVICE.get(kind, "") if advice is None else advice)
        super().__init__(". ".join(filter(None, sentences)))
        self.failure = Failure(kind=kind, message=str(self), retry_at=retry_at)


def _reset_notice(moment: float | None) -> str:
    if moment is None:
        return "It does not say when it resets"
    return time.strftime("It resets at %Y-%m-%d %H:%M %Z", time.localtime(moment))


def classify(status: int | None, message: str, wait_s: float | None = None) -> FailureKind:
    """`status` is HTTP's; None if the server was not reached, or the reply broke off."""
    if status == 402 or _USAGE_LIMIT.search(message) or (status == 429 and (wait_s or 0) > LONGEST_RETRY_S):
        return "usage_limit"
    if status in (401, 403):
        return "no_login"
    if status is None or status in (408, 409, 429) or not 300 <= status < 500:
        return "transient"
    return "rejected"


def cut_short(max_tokens: int) -> ProviderError:
    return ProviderError(
        "invalid_output",
        f"the reply was cut off at {max_tokens} tokens",
        advice="It must be shorter, or the agent's max_tokens higher",
    )


def refusal(reason: str) -> ProviderError:
    advice = "Reword the objective, or give the agent a `fallback`"
    return ProviderError("rejected", f"the model refused: {reason}", advice=advice)
