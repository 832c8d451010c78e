"""Typed requests to the claim manager and the session registry.

This module avoids pydantic so that the CLI starts quickly. The receiving actor validates each request.
"""

import contextlib
from collections.abc import Callable
from typing import Literal, Required, TypedDict, cast

from roundtable.core.errors import RoundtableError
from roundtable.store.rpc import CLAIMS, SESSIONS, STORAGE, Call
from roundtable.table.claims import Holder
from roundtable.table.records import (
    Briefing,
    ClaimRecord,
    ClaimTicket,
    ClaimType,
    ResumePolicy,
    SessionRecord,
)

TAKE = "claims.ask"
LISTEN = "claims.listen"
RECONCILE = "claims.reconcile"
WITHDRAW = "claims.withdraw"
END = "claims.end"
RENEW = "claims.renew"
EXPIRE = "claims.expire"
MARK_LOSSES_REPORTED = "claims.mark_losses_reported"
REGISTER = "sessions.register"
HEARTBEAT = "sessions.heartbeat"
END_SESSION = "sessions.end"
RESUME = "sessions.resume"
MAX_TTL_S = 366 * 86400
MAX_WAIT_S = 86400
_HASHING_TIMEOUT_S = 600  # for a request that reads every claimed file


class WantedClaim(TypedDict, total=False):
    """One resource of a request for claims."""

    resource_id: Required[str]
    claim_type: ClaimType
    base_hash: str | None
    id: str | None  # for the new claim, if the caller wants to choose it


class ClaimTerms(TypedDict, total=False):
    """The settings that all the claims of one request share. `claim_manager.TakeRequest` has the defaults."""

    agent_id: Required[str]
    session_id: str | None
    task_id: str | None
    run_id: str | None
    rationale: str
    resume_policy: ResumePolicy
    ttl_seconds: float
    wait_seconds: float


class NewSession(TypedDict, total=False):
    """A session to register. `session_commands.Register` has the defaults."""

    id: Required[str]
    agent_id: Required[str]
    adapter: Required[str]
    cwd: Required[str]
    run_id: str | None
    provider: str | None
    model: str | None
    external_session_id: str | None
    resume_command: str | None
    resume_pattern: str | None
    mcp_socket: str | None
    pid: int | None
    status: str
    stale_after_s: float


def take_request(wanted: list[WantedClaim], terms: ClaimTerms) -> dict[str, object]:
    """Return the body of a `TAKE` request."""
    return {**terms, "wanted": wanted}


def take_claims(
    call: Call,
    wanted: list[WantedClaim],
    terms: ClaimTerms,
    request_id: str | None = None,
    is_abandoned: Callable[[], bool] = bool,
) -> list[ClaimRecord]:
    """Claim all the wanted resources or none, waiting in the claim queue if the terms allow it.

    A caller that is interrupted, or whose `is_abandoned` returns true, leaves the queue.
    """
    reply: ClaimTicket = call(CLAIMS, TAKE, take_request(wanted, terms), request_id=request_id)
    granted = reply["claims"]
    with contextlib.ExitStack() as withdrawal:
        withdrawal.callback(call, CLAIMS, WITHDRAW, {"ticket": reply["ticket"]})
        while not granted:
            try:
                granted = call(CLAIMS, LISTEN, reply["ticket"])
            except RoundtableError:
                withdrawal.pop_all()  # a refused request has left the queue already
                raise
            if is_abandoned():
                raise RoundtableError("the request was withdrawn", code="claim_withdrawn")
        withdrawal.pop_all()
    return granted


def end_claim(
    call: Call,
    claim_id: str,
    status: Literal["released", "revoked"],
    actor: Holder,
    reason: str = "",
    run_id: str | None = None,
    request_id: str | None = None,
) -> ClaimRecord:
    """Release a claim as its holder, or revoke it as the operator."""
    body = {"claim_id": claim_id, "status": status, "actor": actor, "reason": reason, "run_id": run_id}
    return cast(ClaimRecord, call(CLAIMS, END, body, request_id=request_id))


def renew_claim(
    call: Call,
    claim_id: str,
    actor: Holder,
    ttl_seconds: float | None = None,
    base_hash: str | None = None,
    request_id: str | None = None,
) -> ClaimRecord:
    """Start a claim's TTL again. A new `base_hash` also lifts a suspension."""
    body = {"claim_id": claim_id, "actor": actor, "ttl_seconds": ttl_seconds, "base_hash": base_hash}
    return cast(ClaimRecord, call(CLAIMS, RENEW, body, request_id=request_id))


def expire_claims(call: Call, at: float | None = None, run_id: str | None = None) -> list[ClaimRecord]:
    """Expire the claims whose time is up, now or at the time `at`, and return them."""
    return cast(list[ClaimRecord], call(CLAIMS, EXPIRE, {"at": at, "run_id": run_id}))


def reconcile_claims(
    call: Call,
    actor: str = "system",
    agent_id: str | None = None,
    run_id: str | None = None,
    request_id: str | None = None,
) -> list[ClaimRecord]:
    """Suspend the claims whose text no longer has its base hash, and return them."""
    body = {"actor": actor, "agent_id": agent_id, "run_id": run_id}
    reply = call(CLAIMS, RECONCILE, body, timeout=_HASHING_TIMEOUT_S, request_id=request_id)
    return cast(list[ClaimRecord], reply)


def mark_losses_reported(call: Call, claim_ids: list[str]) -> None:
    """Record that an agent has been told that it lost these claims."""
    call(STORAGE, MARK_LOSSES_REPORTED, {"claim_ids": claim_ids})


def register_session(call: Call, session: NewSession) -> SessionRecord:
    """Record a new session, or revive one that has the same id and agent."""
    return cast(SessionRecord, call(SESSIONS, REGISTER, session))


def send_heartbeat(
    call: Call, id: str, status: str | None = None, external_session_id: str | None = None
) -> SessionRecord:
    """Report that a session is alive, which also renews its claims."""
    body = {"id": id, "status": status, "external_session_id": external_session_id}
    return cast(SessionRecord, call(SESSIONS, HEARTBEAT, body))


def end_session(
    call: Call, id: str, status: str = "ended", *, is_final: bool = False, release_all: bool = False
) -> SessionRecord:
    """End a session. `session_commands.EndSession` explains the options."""
    body = {"id": id, "status": status, "is_final": is_final, "release_all": release_all}
    return cast(SessionRecord, call(SESSIONS, END_SESSION, body))


def resume_session(call: Call, session_id: str | None = None, agent_id: str | None = None) -> Briefing:
    """Return the briefing for a session, or for an agent's latest session.

    The agent's claims whose text has changed are suspended first.
    """
    body = {"session_id": session_id, "agent_id": agent_id}
    return cast(Briefing, call(SESSIONS, RESUME, body, timeout=_HASHING_TIMEOUT_S))
