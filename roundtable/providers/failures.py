"""Classifies the failures of every backend in the same way. Each message ends with what to do next."""

import contextlib
import email.utils
import math
import re
import time
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Self

from roundtable.core.codes import OutageCode
from roundtable.core.errors import RoundtableError
from roundtable.core.outages import outage_in
from roundtable.core.text import one_line
from roundtable.journal.records import Failure, FailureCode, FailureKind
from roundtable.providers.reset_times import reset_time

MAX_RETRY_S = 300  # a request to wait longer than this counts as a usage limit
_MAX_RESET_S = 10 * 366 * 86400  # a later time is an error, such as milliseconds given as seconds

# Vendors' codes with one meaning. With a broad one, like `invalid_request_error`, the words decide.
_CODES: dict[FailureKind, str] = {
    "usage_limit": "insufficient_quota usage_limit_reached usage_not_included billing_error quota_exceeded "
    "billing_hard_limit_reached billing_not_active insufficient_balance insufficient_credits "
    "credit_balance_exhausted usage_limit_exceeded organization_usage_limit_exceeded "
    "organization_spend_limit_exceeded project_spend_limit_exceeded api_key_spend_limit_exceeded "
    "enforced_spend_limit_reached contract_spend_limit_reached linked_organization_spend_limit_reached",
    "no_login": "invalid_api_key authentication_error no_credential token_expired invalid_grant "
    "refresh_token_expired refresh_token_reused refresh_token_invalidated API_KEY_INVALID UNAUTHENTICATED",
    "rejected": "model_not_found content_filter content_policy_violation invalid_prompt bio_policy "
    "cyber_policy misalignment_policy_violation",
    "transient": "rate_limit_exceeded overloaded_error server_is_overloaded slow_down server_overloaded "
    "flex_unavailable ramp_limit_exceeded schema_compilation_rate_limit_exceeded request_body_timeout",
}
_OVERFLOW_CODES = (
    *("context_length_exceeded", "string_above_max_length", "request_too_large", "prompt_too_long"),
    *("exceed_context_size_error", "ContextOverflowError", "request_body_too_large_after_decoding"),
)
_KIND_BY_CODE: dict[str, FailureKind] = {code: kind for kind in _CODES for code in _CODES[kind].split()}
_KIND_BY_CODE |= dict.fromkeys(_OVERFLOW_CODES, "rejected")
_CODE_FIELD = re.compile(r"""\b(?:(?:error_)?code|type|reason|status)\\?["']: ?\\?["'](\w+)""")

_USAGE_LIMIT = re.compile(
    r"(?<!not your )usage[ _](limit|allocation|exceeded)|your ChatGPT plan, upgrade"
    r"|(hit|reached) your (?![\w -]{0,20}(rate|context|token))[\w -]{0,20}limit"
    r"|(hour|daily|weekly|monthly|key) limit (reached|exceeded)|RequestsPerDay|-per-day"
    # quotas
    r"|(?<!disk )quota (has been |is |was )?(exceeded|exhausted|reached|used up)|daily quota"
    r"|exceeded your (\w+ )?quota|exhausted your (capacity|quota)"
    # money
    r"|insufficient[ _](quota|balance|credits|funds)|credit (balance|limit)|balance is too low"
    r"|(out of|no|have any|requires more|used all( available| your)?) credits|out of (extra )?usage"
    r"|credits (are |have been )?(depleted|exhausted)|spend(ing)? (limit|cap)|billing (hard )?limit"
    r"|budget (has been |is )?exceeded|exceeded ?budget|check your billing|payment required",
    re.IGNORECASE,
)
_PER_MINUTE = re.compile(r"per[ _-]?(min|sec)", re.IGNORECASE)
_PER_DAY = re.compile(r"per[ _-]?day", re.IGNORECASE)
_NO_LOGIN = re.compile(
    r"not (logged|signed) in|(logged|signed) out|(log|sign) ?in again|please (log|sign) ?in|run /login"
    r"|re-?authenticate|authentication (is )?required|^(authentication failed|unauthorized)|UNAUTHENTICATED"
    r"|could not load (the default )?credentials|set an auth method"
    # keys
    r"|(invalid|incorrect|missing) (x-)?api[ -]key|missing .{0,30}_API_KEY"
    r"|API key (is |was |has )?(not valid|invalid|missing|expired|revoked|reported as leaked)"
    # tokens
    r"|(login|credentials?|token|(oauth|sso) session[\w ]{0,30}?) (has |have |is |was )?(been )?"
    r"(expired|revoked)|invalid (bearer|access) token|invalid_grant"
    r"|refresh token (was|has|is) (already used|invalid)|token refresh failed: 40[01]",
    re.IGNORECASE,
)
_CONTEXT = r"context[ _](length|window|size|limit)"
_OVERFLOW = re.compile(
    # The window's name is not enough, since a program may print its size as it starts.
    rf"(exceed|maximum|ran out|overflow|too l|(long|great|larg)er than|not fit|reached).{{0,80}}{_CONTEXT}"
    rf"|{_CONTEXT}.{{0,40}}(exceed|overflow|is full|too small|of only|reached)"
    r"|(prompt|input|request|entity|conversation) (is )?too[ _](long|large)|maximum prompt length"
    r"|too many (input )?tokens(?!,? (please wait|per ))|exceeds the maximum (length|number of tokens)"
    r"|(input|prompt) (tokens?|length) (count )?(of )?\(?[\d,]*\)? ?exceeds?|exceeded model token limit"
    r"|reduce the length of the messages|range of input length",
    re.IGNORECASE,
)
# How runtimes and CLIs say that a server was not reached, or did not serve.
_UNAVAILABLE = re.compile(
    r"\bE(CONN\w+|NOTFOUND|AI_AGAIN|TIMEDOUT|(HOST|NET)(UNREACH|DOWN))\b|connect|network|socket|\b(dns|tls|ssl)\b"
    r"|resolve host|name resolution|fetch failed|sending request|timed? ?out|unreachable|cannot reach|offline"
    r"|unavailable|overload|capacity|high demand|server[ _]error|api[ _]?error|bad gateway|rate.?limit"
    r"|too many requests|try again|retry|stream (ended|closed|error)|\b(429|50[0234]|529)\b",
    re.IGNORECASE,
)
_OUTAGES: dict[FailureKind, OutageCode] = {
    "transient": "provider_down",
    "timeout": "provider_down",
    "no_login": "login_expired",
}
_NOT_ROUTED = (404, 407)  # from a gateway whose server has gone, or a proxy whose login has expired
AFTER_A_REFUSAL = "Reword the objective, or give the agent a `fallback`"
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
        may_be_outage: bool = True,
        status: int | None = None,
    ) -> None:
        """`may_be_outage` is false where a failure of this kind is known not to be the environment's.

        `status` is the HTTP status, if there was one.
        """
        if retry_at and not 0 < retry_at < time.time() + _MAX_RESET_S:
            retry_at = None
        sentences = [one_line(what, 600).rstrip(".")]
        if kind == "usage_limit":
            sentences = [f"usage limit: {sentences[0]}", _reset_notice(retry_at)]
        sentences.append(_ADVICE.get(kind, "") if advice is None else advice)
        super().__init__(". ".join(filter(None, sentences)))
        outage = _OUTAGES.get(kind) if may_be_outage else None
        if kind == "rejected" and status in _NOT_ROUTED:
            outage = "provider_down"
        self.failure = Failure(kind=kind, message=str(self), retry_at=retry_at, code=code, outage=outage)

    @classmethod
    def around_the_call(cls, error: Exception) -> Self:
        """Return the failure of a call whose workspace or sandbox has raised `error`."""
        outage = outage_in(error)
        failed = cls("rejected", outage.text if outage else str(error), advice="")
        failed.failure.outage = outage.code if outage else None
        return failed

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


def codes_in(body: str) -> list[str]:
    """Return the error codes in a vendor's response, which may be JSON or a printed Python dictionary."""
    return _CODE_FIELD.findall(body)


def classify(
    status: int | None, message: str, wait_s: float | None = None, codes: Sequence[str] = ()
) -> FailureKind:
    """Return the kind of failure that a vendor's error amounts to. A known code decides before any words.

    `status` is None if the server was not reached, or if the reply broke off. `codes` are the error's codes
    that the message does not quote.
    """
    code = _known_code(message, codes)
    if code and _KIND_BY_CODE[code] != "transient":
        return _KIND_BY_CODE[code]
    is_temporary = status is None or status in (408, 409, 429) or not 300 <= status < 500
    if is_temporary and (wait_s or 0) > MAX_RETRY_S:
        return "usage_limit"
    if code:
        return "transient"
    if status == 402 or _USAGE_LIMIT.search(message):
        # Google uses the same words for its per-minute limit as for an exhausted quota.
        return "transient" if _PER_MINUTE.search(message) and not _PER_DAY.search(message) else "usage_limit"
    if status in (401, 403) or _NO_LOGIN.search(message):
        return "no_login"
    is_too_long = status != 429 and _OVERFLOW.search(message)  # a 429 counts the tokens of many requests
    return "transient" if is_temporary and not is_too_long else "rejected"


def is_a_crash(kind: FailureKind, message: str) -> bool:
    """Return whether a program's failure is unexplained: it is retried, but nothing in it names an outage."""
    return kind == "transient" and not _UNAVAILABLE.search(message)


def failure_code(vendor_message: str, codes: Sequence[str] = ()) -> FailureCode | None:
    """Return our code for the cause that a vendor's error names, or None if we have none for it."""
    code = _known_code(vendor_message, codes)
    is_too_long = code in _OVERFLOW_CODES if code else _OVERFLOW.search(vendor_message)
    return "context_overflow" if is_too_long else None


def _known_code(message: str, codes: Sequence[str]) -> str | None:
    """Return the first of an error's codes whose meaning is known."""
    code = next((code for code in (*codes, *codes_in(message)) if code in _KIND_BY_CODE), None)
    # OpenAI and Groq also use this code for one request that exceeds a whole minute's tokens. No wait helps.
    return "request_too_large" if code == "rate_limit_exceeded" and "Request too large" in message else code


def retry_after(headers: Mapping[str, str], message: str, local_zone: tzinfo | None = None) -> float | None:
    """Return the seconds to wait, from Retry-After or else the vendor's message, or None if neither says."""
    in_body = re.search(r"retryDelay\W+([\d.]+)s", message)
    value = headers.get("retry-after") or (in_body[1] if in_body else "")
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", precise := headers.get("retry-after-ms", "")):
        value = str(float(precise) / 1000)
    for seconds in (float, lambda date: email.utils.parsedate_to_datetime(date).timestamp() - time.time()):
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(wait_s := seconds(value)):
                return min(max(wait_s, 0), 366 * 86400)
    moment = reset_time(message, time.time(), local_zone)
    return None if moment is None else max(moment - time.time(), 0)


class InterruptedForMessage(ProviderError):
    """A call was stopped so that its seat would read a message from the user."""

    def __init__(self) -> None:
        super().__init__("stopped", "interrupted for a message")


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
    return ProviderError("rejected", f"the model refused: {reason}", advice=AFTER_A_REFUSAL)
