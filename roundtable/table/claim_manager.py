"""The claim manager, which does the work on claims that needs the files or a clock.

It resolves resource ids and hashes their text. Whether a claim is granted is decided in the writer's
transaction.
"""

import sqlite3
import time
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from roundtable.core.errors import Refused
from roundtable.core.secrets import Redactor
from roundtable.store.database import Reader
from roundtable.store.long_poll import long_poll
from roundtable.store.rows import stored_refusal
from roundtable.store.rpc import Call, Handlers, R, ReturnsReply, write
from roundtable.table import rpc
from roundtable.table.claim_commands import EndClaim, Expire, Rebase, Renew, Suspend, TakeClaims, Withdraw
from roundtable.table.claim_queue import ClaimItem, ClaimRequest
from roundtable.table.claims import DEFAULT_TTL_S, Claim, claims_where
from roundtable.table.records import ClaimRecord, ClaimTicket, ClaimType, ResumePolicy
from roundtable.table.resolve import current_hash, hashes_of, is_same_hash, resolve, size_of
from roundtable.table.resources import Resource

QUICK_FILES, QUICK_BYTES = 8, 2**18  # so many files of this size are hashed in a few milliseconds


class WantedResource(BaseModel):
    """One resource of a `TakeRequest`, with its id as the caller wrote it."""

    resource_id: str
    claim_type: ClaimType = "write"
    base_hash: str | None = None
    id: str | None = None


class TakeRequest(BaseModel):
    """A request for claims, as `rpc.take_claims` sends it."""

    wanted: Annotated[list[WantedResource], Field(min_length=1)]
    agent_id: str
    session_id: str | None = None
    task_id: str | None = None
    run_id: str | None = None
    rationale: str = ""
    resume_policy: ResumePolicy = "hold"
    ttl_seconds: Annotated[float, Field(gt=0, le=rpc.MAX_TTL_S)] = DEFAULT_TTL_S
    wait_seconds: Annotated[float, Field(ge=0, le=rpc.MAX_WAIT_S)] = 0


class ReconcileRequest(BaseModel):
    """A request to suspend the claims whose text has changed: all of them, or one agent's."""

    actor: str = "system"
    agent_id: str | None = None
    run_id: str | None = None


class ClaimManager:
    """The handlers of the requests about claims in `table.rpc`."""

    def __init__(self, root: Path, reader: Reader, call: Call) -> None:
        self._root, self._reader, self._call = root, reader, call
        self.handlers: Handlers = {
            rpc.TAKE: (TakeRequest, self._take),
            rpc.LISTEN: (str, self._listen),
            rpc.RECONCILE: (ReconcileRequest, self._reconcile),
            **{command.kind: (command, self._write) for command in (Withdraw, EndClaim, Renew, Expire)},
        }

    def expire_overdue(self) -> None:
        """Expire the claims whose TTL has run out, and refuse the queued requests whose wait is over."""
        with self._reader.snapshot() as db:
            now = time.time()
            due = db.execute(
                """SELECT 1 FROM claims WHERE status = 'active' AND expires_at <= ?
                   UNION ALL SELECT 1 FROM waiters WHERE refusal IS NULL AND until <= ?""",
                (now, now),
            ).fetchone()
        if due:
            self._write(Expire())

    def prepare_if_quick(self, request: TakeRequest) -> TakeClaims | None:
        """Return the writer's command for a request, or None if resolving and hashing might take long."""
        wanted = request.wanted
        if len(wanted) > QUICK_FILES or not all(each.resource_id.startswith("file:") for each in wanted):
            return None
        resources = self._resolve(request)
        if any(size_of(self._root, resource) > QUICK_BYTES for resource in resources):
            return None
        return self._prepare(request, resources)

    def _take(self, request: TakeRequest, request_id: str) -> ClaimTicket:
        return self._write(self._prepare(request, self._resolve(request)), request_id)

    def _resolve(self, request: TakeRequest) -> list[Resource]:
        return [resolve(self._root, wanted.resource_id) for wanted in request.wanted]

    def _prepare(self, request: TakeRequest, resources: list[Resource]) -> TakeClaims:
        items = {
            (resource, wanted.claim_type): ClaimItem(
                resource=resource, hash_now=current_hash(self._root, resource), **vars(wanted)
            )
            for wanted, resource in zip(request.wanted, resources, strict=True)
        }
        resolved = ClaimRequest(wishes=list(items.values()), **vars(request))  # a model ignores other keys
        return TakeClaims(request=resolved, wait_seconds=request.wait_seconds)

    def _listen(self, ticket: str, _request_id: str) -> list[ClaimRecord]:
        """Wait briefly for a queued request, and return its claims, or an empty list if it still waits."""

        with self._reader.snapshot() as db:
            waiter = db.execute("SELECT until FROM waiters WHERE ticket = ?", (ticket,)).fetchone()
        until = waiter["until"] if waiter else 0
        if granted := long_poll(self._call, self._reader, lambda db: _granted(db, ticket), until):
            return self._write(Rebase(hashes=hashes_of(self._root, granted)))
        self._write(Expire(only_blocking=True))
        return []

    def _reconcile(self, request: ReconcileRequest, request_id: str) -> list[ClaimRecord]:
        which = "status = 'active' AND base_hash IS NOT NULL AND claim_type IN ('write', 'exclusive')"
        with self._reader.snapshot(or_empty=True) as db:
            held = claims_where(db, f"{which} AND coalesce(agent_id = ?, 1)", request.agent_id)
        stale = {
            claim.id: claim.base_hash
            for claim in held
            if claim.base_hash
            and (current := current_hash(self._root, claim.resource))
            and not is_same_hash(claim.base_hash, current)
        }
        return self._write(
            Suspend(stale_hashes=stale, actor=request.actor, run_id=request.run_id), request_id
        )

    def _write(self, command: ReturnsReply[R], request_id: str | None = None) -> R:
        return write(self._call, Redactor({}), command, request_id)  # only callers know the secrets


def _granted(db: sqlite3.Connection, ticket: str) -> list[Claim] | None:
    """Return a queued request's claims, or None while it waits. Raise its refusal if it has one."""
    if granted := claims_where(db, "ticket = ?", ticket):
        return granted
    if not (waiter := db.execute("SELECT * FROM waiters WHERE ticket = ?", (ticket,)).fetchone()):
        raise Refused("that wait ended long ago; ask again", code="not_found")
    if waiter["refusal"]:
        raise stored_refusal(waiter)
    return None
