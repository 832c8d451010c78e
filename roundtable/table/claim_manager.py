"""The claim manager's work: all that needs the files or a clock. The writer's transaction decides."""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from roundtable.core.errors import Refused
from roundtable.core.secrets import Redactor
from roundtable.store.database import Reader
from roundtable.store.long_poll import long_poll
from roundtable.store.rows import stored_refusal
from roundtable.store.rpc import Call, R, ReturnsReply, write
from roundtable.table import rpc
from roundtable.table.claim_commands import EndClaim, Expire, Rebase, Renew, Suspend, TakeClaims, Withdraw
from roundtable.table.claim_queue import ClaimItem, ClaimRequest
from roundtable.table.claims import DEFAULT_TTL_S, Claim, claims_where
from roundtable.table.records import (
    ClaimRecord,
    ClaimTicket,
    ClaimType,
    ResumePolicy,
)
from roundtable.table.resolve import current_hash, hashes_of, is_same_hash, resolve


class Wanted(BaseModel):
    resource_id: str
    claim_type: ClaimType = "write"
    base_hash: str | None = None
    id: str | None = None


class TakeRequest(BaseModel):
    wanted: Annotated[list[Wanted], Field(min_length=1)]
    agent_id: str
    session_id: str | None = None
    task_id: str | None = None
    run_id: str | None = None
    rationale: str = ""
    resume_policy: ResumePolicy = "hold"
    ttl_seconds: Annotated[float, Field(gt=0, le=rpc.MAX_TTL_S)] = DEFAULT_TTL_S
    wait_seconds: Annotated[float, Field(ge=0, le=rpc.MAX_WAIT_S)] = 0


class Reconcile(BaseModel):
    actor: str = "system"
    agent_id: str | None = None
    run_id: str | None = None


class ClaimManager:
    def __init__(self, root: Path, reader: Reader, call: Call) -> None:
        self._root, self._reader, self._call = root, reader, call
        self.handlers: dict[str, tuple[type[Any], Callable[[Any, str], Any]]] = {
            rpc.TAKE: (TakeRequest, self._take),
            rpc.LISTEN: (str, self._listen),
            rpc.RECONCILE: (Reconcile, self._reconcile),
            **{command.kind: (command, self._write) for command in (Withdraw, EndClaim, Renew, Expire)},
        }

    def keep_time(self) -> None:
        with self._reader.snapshot() as db:
            now = time.time()
            due = db.execute(
                """SELECT 1 FROM claims WHERE status = 'active' AND expires_at <= ?
                   UNION ALL SELECT 1 FROM waiters WHERE refusal IS NULL AND until <= ?""",
                (now, now),
            ).fetchone()
        if due:
            self._write(Expire())

    def _take(self, asked: TakeRequest, request_id: str) -> ClaimTicket:
        wishes = {}
        for wanted in asked.wanted:
            resource = resolve(self._root, wanted.resource_id)
            hash_now, terms = current_hash(self._root, resource), wanted.model_dump(exclude={"resource_id"})
            wishes[resource, wanted.claim_type] = ClaimItem(resource=resource, hash_now=hash_now, **terms)
        petition = ClaimRequest(
            wishes=list(wishes.values()), **asked.model_dump(exclude={"wanted", "wait_seconds"})
        )
        return self._write(TakeClaims(petition=petition, wait_seconds=asked.wait_seconds), request_id)

    def _listen(self, ticket: str, _request_id: str) -> list[ClaimRecord]:
        """The claims, or none if the wait goes on."""

        def read(db: sqlite3.Connection) -> tuple[list[Claim], Any]:
            waiter = db.execute("SELECT * FROM waiters WHERE ticket = ?", (ticket,)).fetchone()
            return claims_where(db, "ticket = ?", ticket), waiter

        for granted, waiter in long_poll(
            self._call, self._reader, read, lambda it: it[1]["until"] - time.time()
        ):
            if granted:
                return self._write(Rebase(hashes=hashes_of(self._root, granted)))
            if not waiter:
                raise Refused("that wait ended long ago; ask again", code="not_found")
            if waiter["refusal"]:
                raise stored_refusal(waiter)
        self._write(Expire(only_in_the_way=True))
        return []

    def _reconcile(self, asked: Reconcile, request_id: str) -> list[ClaimRecord]:
        which = "status = 'active' AND base_hash IS NOT NULL AND claim_type IN ('write', 'exclusive')"
        with self._reader.snapshot(or_empty=True) as db:
            held = claims_where(db, f"{which} AND coalesce(agent_id = ?, 1)", asked.agent_id)
        stale = {
            claim.id: claim.base_hash
            for claim in held
            if claim.base_hash
            and (current := current_hash(self._root, claim.resource))
            and not is_same_hash(claim.base_hash, current)
        }
        return self._write(Suspend(stale_hashes=stale, actor=asked.actor, run_id=asked.run_id), request_id)

    def _write(self, command: ReturnsReply[R], request_id: str | None = None) -> R:
        return write(self._call, Redactor({}), command, request_id)  # callers redact: only they hold keys
