"""Turns the failure that an agent CLI reports into a `ProviderError`."""

import re
import time
from collections.abc import Sequence
from datetime import tzinfo
from typing import NamedTuple

from roundtable.core.text import one_line
from roundtable.journal.records import FailureCode, FailureKind
from roundtable.providers.failures import AFTER_A_REFUSAL, ProviderError, classify, failure_code, is_a_crash
from roundtable.providers.reset_times import reset_time

_HTTP_STATUS = re.compile(
    r"(?:status(?: code)?|HTTP|API Error)\W{1,3}([45]\d\d)\b|\(([45]\d\d)\)", re.IGNORECASE
)
_SESSION_WORDS = re.compile(r"session|conversation|rollout", re.IGNORECASE)  # the CLIs' words for it


class CliError(NamedTuple):
    """A failure as a CLI reported it. The fields that are None are worked out from the message."""

    message: str
    status: int | None = None  # an HTTP status
    kind: FailureKind | None = None
    retry_at: float | None = None
    code: FailureCode | None = None
    vendor_codes: Sequence[str] = ()  # the CLI's or its API's own codes for the error
    advice: str | None = None  # in place of the usual advice for its kind


CUT_OFF = CliError(
    "the reply was cut off at the model's output limit", kind="invalid_output", advice="It must be shorter"
)


def refused(reason: str) -> CliError:
    """Return the error for a reply that the model or its vendor's filter has refused to give."""
    return CliError(f"the model refused: {reason}", kind="rejected", advice=AFTER_A_REFUSAL)


class SessionError(ProviderError):
    """A failure in which the CLI's own message mentions its session."""


def provider_error(
    error: CliError, cli: str, login_hint: str, sandbox_notices: Sequence[str], local_zone: tzinfo | None
) -> ProviderError:
    """Classify a CLI's failure, and word it for the user.

    The sandbox's notices are shown but not classified, since a host that it blocked may have been needed only
    for telemetry. `local_zone` is the zone of the times that the CLI prints.
    """
    in_text = _HTTP_STATUS.search(error.message)
    stated = error.status if isinstance(error.status, int) else None  # the CLI may have sent anything
    status = int(in_text[1] or in_text[2]) if in_text else stated
    retry_at = error.retry_at or reset_time(error.message, time.time(), local_zone)
    kind = error.kind or classify(
        status, error.message, retry_at and retry_at - time.time(), error.vendor_codes
    )
    advice = {"no_login": f"To log in: {login_hint}", "invalid_output": "Check its `mode` and `extra_args`"}
    if error.kind == "rejected":
        advice["rejected"] = ""
    message = f"{cli}: {error.message}"
    if notices := [notice for notice in dict.fromkeys(sandbox_notices) if notice not in message]:
        message = f"{one_line(message, 300)} (the sandbox says: {'. '.join(notices)})"
    error_type = SessionError if _SESSION_WORDS.search(error.message) else ProviderError
    code = error.code or failure_code(error.message, error.vendor_codes)
    is_crash = not (status or error.kind) and is_a_crash(kind, error.message)
    return error_type(
        kind,
        message,
        advice=error.advice or advice.get(kind),
        retry_at=retry_at,
        code=code,
        may_be_outage=not is_crash,
        status=status,
    )


def is_session_possibly_lost(error: ProviderError) -> bool:
    """Return whether a resumed call that failed is worth trying again in a new session.

    An outage or a limit does not count, so that a good session is not thrown away.
    """
    if error.failure.kind == "transient":
        return isinstance(error, SessionError)
    return error.failure.kind in ("rejected", "invalid_output") and error.failure.code != "out_of_turns"
