"""The commands that take, renew, suspend and end claims."""

import sqlite3
from dataclasses import replace
from typing import Literal

from roundtable.core.errors import Refused
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import insert, new_id
from roundtable.store.writer import KEEP_REPLIES_S, Command
from roundtable.table import claim_queue, claims, rpc, sessions
from roundtable.table.claims import Claim, Holder, claims_where
from roundtable.table.records import ClaimRecord, ClaimTicket


class TakeClaims(Command):
    """Grant a request's claims, put it in the claim queue, or refuse it if it may not wait."""

    kind = "claims.take"
    request: claim_queue.ClaimRequest
    wait_seconds: float

    def apply(self, db: sqlite3.Connection, now: float) -> ClaimTicket:
        request = self.request
        for chosen_id in filter(None, (item.id for item in request.wishes)):
            promised = (
                "SELECT 1 FROM waiters WHERE refusal IS NULL AND json_extract(petition, '$.wishes[0].id') = ?"
            )
            if claims_where(db, "id = ?", chosen_id) or db.execute(promised, (chosen_id,)).fetchone():
                raise Refused(
                    f"there is already a claim {chosen_id}; choose another id, or leave it out",
                    code="id_taken",
                )
        ticket = new_id(f"ticket-{now:.3f}")  # ordered by time, so that a commit changes one index page
        waiter = claim_queue.Waiter(ticket, request, now + self.wait_seconds)
        claim_queue.grant_waiting(db, now, waiter)
        if waiter.refusal:
            raise waiter.refusal
        if not waiter.granted:
            stored = request.model_dump_json(exclude={"wishes": {"__all__": {"hash_now"}}})
            # The column `petition` is the stored name for the request.
            insert(db, "waiters", ticket=waiter.ticket, petition=stored, until=waiter.until)
            event = events.ClaimWaiting(
                run_id=request.run_id,
                actor_id=request.agent_id,
                task_id=request.task_id,
                resource_id=str(request),
            )
            emit(db, now, event)
        return {"ticket": waiter.ticket, "claims": [claim.record for claim in waiter.granted]}


class Rebase(Command):
    """Set the missing base hashes of claims that were granted after a wait, and return the claims.

    The claimed text may change while a request waits, so it is hashed only once the claims are granted.
    """

    kind = "claims.rebase"
    hashes: dict[str, str | None]  # by claim id

    def apply(self, db: sqlite3.Connection, now: float) -> list[ClaimRecord]:
        db.executemany(
            "UPDATE claims SET base_hash = coalesce(base_hash, ?2) WHERE id = ?1", self.hashes.items()
        )
        return [claim.record for claim_id in self.hashes for claim in claims_where(db, "id = ?", claim_id)]


class Withdraw(Command):
    """Take a request out of the claim queue, because its caller has gone.

    Claims that were granted to it in the meantime are released.
    """

    kind = rpc.WITHDRAW
    ticket: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        claim_queue.refuse(db, self.ticket, Refused("the request was withdrawn", code="claim_withdrawn"))
        for claim in claims_where(db, "ticket = ? AND +status = 'active'", self.ticket):
            claims.deactivate(db, now, claim, "released", claim.agent_id, "its request was withdrawn")
        claim_queue.grant_waiting(db, now)


class EndClaim(Command):
    """Release a claim as its holder, or revoke it as the operator."""

    kind = rpc.END
    claim_id: str
    status: Literal["released", "revoked"]
    actor: Holder
    reason: str = ""
    run_id: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> ClaimRecord:
        claim = _held_claim(db, self.claim_id, self.actor if self.status == "released" else None)
        if claims.is_pinned(db, claim):
            fix = "try again in a moment, or if that was cut off, run `roundtable start` to finish it"
            raise Refused(
                f"claim {claim.id} is pinned by a patch that is landing; {fix}", code="claim_pinned"
            )
        ended = claims.deactivate(db, now, claim, self.status, self.actor.agent_id, self.reason, self.run_id)
        claim_queue.grant_waiting(db, now)
        return ended.record


class Renew(Command):
    """Start a claim's TTL again.

    With a new base hash it also lifts a suspension. That counts as a new grant, so `Claim.fence` rises.
    """

    kind = rpc.RENEW
    claim_id: str
    actor: Holder
    ttl_seconds: float | None = None
    base_hash: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> ClaimRecord:
        claim = _held_claim(db, self.claim_id, self.actor)
        if claim.status == "suspended":
            self._require_free(db, now, claim)
        elif claim.expires_at <= now:
            raise Refused(
                f"claim {claim.id} has expired; claim {claim.resource.id} again", code="claim_expired"
            )
        ttl = self.ttl_seconds or claim.ttl_seconds
        event_class = events.ClaimRenewed if claim.status == "active" else events.ClaimGranted
        event = event_class(**claims.event_fields(claim, claim.agent_id), claim_type=claim.claim_type)
        event_id = emit(db, now, event)
        changes = {
            "status": "active",
            "reason": "",
            "ttl_seconds": ttl,
            "expires_at": sessions.claim_expiry(db, now, ttl, claim.session_id),
            "base_hash": self.base_hash or claim.base_hash,
            "fence": claim.fence if claim.status == "active" else event_id,
        }
        assignments = ", ".join(f"{column} = :{column}" for column in changes)
        db.execute(f"UPDATE claims SET {assignments} WHERE id = :id", changes | {"id": claim.id})
        return replace(claim, **changes).record  # type: ignore[arg-type]

    def _require_free(self, db: sqlite3.Connection, now: float, claim: Claim) -> None:
        """Refuse to lift a suspension without a new base hash, or while another claim conflicts."""
        if not self.base_hash:
            fix = "read it again, then renew with the base_hash that resource.get gives"
            raise Refused(
                f"claim {claim.id} is suspended, because {claim.reason}; {fix}", code="claim_suspended"
            )
        item = claim_queue.ClaimItem(resource=claim.resource, claim_type=claim.claim_type)
        if others := claim_queue.blocking_claims(db, now, [item], claim.holder):
            raise Refused(f"claim {claim.id} stays suspended: {others[0]}", code="claim_conflict")


class Expire(Command):
    """Expire the claims whose TTL has run out, and refuse the queued requests whose wait is over."""

    kind = rpc.EXPIRE
    at: float | None = None  # the time to compare with, if it is not now
    run_id: str | None = None  # only labels the events
    only_blocking: bool = False  # expire only the claims that block a queued request

    def apply(self, db: sqlite3.Connection, now: float) -> list[ClaimRecord]:
        due = [] if self.only_blocking else claims.overdue(db, now if self.at is None else self.at)
        expired = [claim for each in due for claim in claims.expire(db, now, each, self.run_id)]
        claim_queue.grant_waiting(db, now)
        db.execute("DELETE FROM waiters WHERE until < ?", (now - KEEP_REPLIES_S,))
        return [claim.record for claim in expired]


class Suspend(Command):
    """Suspend claims whose text has changed.

    A claim that was renewed or ended since its text was hashed is left alone.
    """

    kind = "claims.suspend"
    stale_hashes: dict[str, str]  # by claim id
    actor: str
    run_id: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> list[ClaimRecord]:
        suspended = [
            claims.deactivate(
                db,
                now,
                claim,
                "suspended",
                self.actor,
                "its content no longer has its base hash",
                self.run_id,
            )
            for claim_id, base_hash in self.stale_hashes.items()
            for claim in claims_where(
                db, "id = ? AND status = 'active' AND base_hash = ?", claim_id, base_hash
            )
            if not claims.is_pinned(db, claim)
        ]
        claim_queue.grant_waiting(db, now)
        return [claim.record for claim in suspended]


class MarkLossesReported(Command):
    """Record that an agent has been told that it lost these claims."""

    kind = rpc.MARK_LOSSES_REPORTED
    claim_ids: list[str]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        db.executemany("UPDATE claims SET is_unreported_loss = 0 WHERE id = ?", zip(self.claim_ids))


COMMANDS = (TakeClaims, Rebase, Withdraw, EndClaim, Renew, Expire, Suspend, MarkLossesReported)


def _held_claim(db: sqlite3.Connection, claim_id: str, owner: Holder | None) -> Claim:
    """Return an active or suspended claim. With an `owner`, refuse one that another agent holds."""
    if not (claim := next(iter(claims_where(db, "id = ?", claim_id)), None)):
        raise Refused(f"there is no claim {claim_id}", code="not_found")
    if owner and not owner.is_same_agent(claim.holder):
        whose = claim.agent_id if owner.agent_id != claim.agent_id else f"session {claim.session_id}"
        raise Refused(
            f"claim {claim_id} belongs to {whose}, not to {owner.agent_id}; only the operator can revoke it",
            code="not_claim_holder",
        )
    if claim.status not in ("active", "suspended"):
        raise Refused(
            f"claim {claim_id} is already {claim.status}" + (f": {claim.reason}" if claim.reason else ""),
            code="claim_ended",
        )
    return claim
