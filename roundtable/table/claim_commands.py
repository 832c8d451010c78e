"""Every write to claims, with the invariants that it keeps."""

import sqlite3
from dataclasses import replace
from typing import Literal

from roundtable.core.errors import Refused
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import insert, new_id
from roundtable.store.writer import REMEMBER_REPLIES_S, Command
from roundtable.table import claim_queue, claims, rpc, sessions
from roundtable.table.claims import Claim, Holder, claims_where
from roundtable.table.records import (
    ClaimRecord,
    ClaimTicket,
)


class TakeClaims(Command):
    """Replies with a ticket, and with the claims unless it has to wait for them."""

    kind = "claims.take"
    petition: claim_queue.ClaimRequest
    wait_seconds: float

    def apply(self, db: sqlite3.Connection, now: float) -> ClaimTicket:
        petition = self.petition
        for chosen in filter(None, (wish.id for wish in petition.wishes)):
            promised = (
                "SELECT 1 FROM waiters WHERE refusal IS NULL AND json_extract(petition, '$.wishes[0].id') = ?"
            )
            if claims_where(db, "id = ?", chosen) or db.execute(promised, (chosen,)).fetchone():
                raise Refused(
                    f"there is already a claim {chosen}; choose another id, or leave it out", code="id_taken"
                )
        ticket = new_id(f"ticket-{now:.0f}")  # in order of time, which keeps its index's writes together
        waiter = claim_queue.Waiter(ticket, petition, now + self.wait_seconds)
        claim_queue.grant_waiting(db, now, waiter)
        if waiter.refusal:
            raise waiter.refusal
        if not waiter.granted:
            kept = petition.model_dump_json(exclude={"wishes": {"__all__": {"hash_now"}}})
            insert(db, "waiters", ticket=waiter.ticket, petition=kept, until=waiter.until)
            event = events.ClaimWaiting(
                run_id=petition.run_id,
                actor_id=petition.agent_id,
                task_id=petition.task_id,
                resource_id=str(petition),
            )
            emit(db, now, event)
        return {"ticket": waiter.ticket, "claims": [claim.record for claim in waiter.granted]}


class Rebase(Command):
    """Give claims that were waited for the hashes that their texts have now. Replies with those claims."""

    kind = "claims.rebase"
    hashes: dict[str, str | None]  # by claim id

    def apply(self, db: sqlite3.Connection, now: float) -> list[ClaimRecord]:
        db.executemany(
            "UPDATE claims SET base_hash = coalesce(base_hash, ?2) WHERE id = ?1", self.hashes.items()
        )
        return [claim.record for claim_id in self.hashes for claim in claims_where(db, "id = ?", claim_id)]


class Withdraw(Command):
    """Its caller has gone, so a grant that came too late to be heard of is undone too."""

    kind = rpc.WITHDRAW
    ticket: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        claim_queue.refuse(db, self.ticket, Refused("the request was withdrawn", code="claim_withdrawn"))
        for claim in claims_where(db, "ticket = ? AND +status = 'active'", self.ticket):
            claims.move(db, now, claim, "released", claim.agent_id, "its request was withdrawn")
        claim_queue.grant_waiting(db, now)


class EndClaim(Command):
    """Its holder releases a claim. The operator revokes one."""

    kind = rpc.END
    claim_id: str
    status: Literal["released", "revoked"]
    actor: Holder
    reason: str = ""
    run_id: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> ClaimRecord:
        claim = _standing(db, self.claim_id, self.actor if self.status == "released" else None)
        if claims.is_pinned(db, claim):
            fix = "try again in a moment, or if that was cut off, run `roundtable start` to finish it"
            raise Refused(
                f"claim {claim.id} is pinned by a patch that is landing; {fix}", code="claim_pinned"
            )
        ended = claims.move(db, now, claim, self.status, self.actor.agent_id, self.reason, self.run_id)
        claim_queue.grant_waiting(db, now)
        return ended.record


class Renew(Command):
    """With a new base hash it also lifts a suspension, which is a new grant and takes a new fence."""

    kind = rpc.RENEW
    claim_id: str
    actor: Holder
    ttl_seconds: float | None = None
    base_hash: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> ClaimRecord:
        claim = _standing(db, self.claim_id, self.actor)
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
            "expires_at": sessions.lease(db, now, ttl, claim.session_id),
            "base_hash": self.base_hash or claim.base_hash,
            "fence": claim.fence if claim.status == "active" else event_id,
        }
        assignments = ", ".join(f"{column} = :{column}" for column in changes)
        db.execute(f"UPDATE claims SET {assignments} WHERE id = :id", changes | {"id": claim.id})
        return replace(claim, **changes).record  # type: ignore[arg-type]

    def _require_free(self, db: sqlite3.Connection, now: float, claim: Claim) -> None:
        if not self.base_hash:
            fix = "read it again, then renew with the base_hash that resource.get gives"
            raise Refused(
                f"claim {claim.id} is suspended, because {claim.reason}; {fix}", code="claim_suspended"
            )
        wish = claim_queue.ClaimItem(resource=claim.resource, claim_type=claim.claim_type)
        if others := claim_queue.in_the_way(db, now, [wish], claim.holder):
            raise Refused(f"claim {claim.id} stays suspended: {others[0]}", code="claim_conflict")


class Expire(Command):
    """Also ends the waits that are over."""

    kind = rpc.EXPIRE
    at: float | None = None  # in place of now
    run_id: str | None = None  # only labels the events
    only_in_the_way: bool = False  # of a waiter

    def apply(self, db: sqlite3.Connection, now: float) -> list[ClaimRecord]:
        due = [] if self.only_in_the_way else claims.overdue(db, now if self.at is None else self.at)
        expired = [claim for each in due for claim in claims.expire(db, now, each, self.run_id)]
        claim_queue.grant_waiting(db, now)
        db.execute("DELETE FROM waiters WHERE until < ?", (now - REMEMBER_REPLIES_S,))
        return [claim.record for claim in expired]


class Suspend(Command):
    """A claim that was renewed or ended since its content was hashed is left alone."""

    kind = "claims.suspend"
    stale_hashes: dict[str, str]  # by claim id
    actor: str
    run_id: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> list[ClaimRecord]:
        suspended = [
            claims.move(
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


COMMANDS = (TakeClaims, Rebase, Withdraw, EndClaim, Renew, Expire, Suspend)


def _standing(db: sqlite3.Connection, claim_id: str, owner: Holder | None) -> Claim:
    if not (claim := next(iter(claims_where(db, "id = ?", claim_id)), None)):
        raise Refused(f"there is no claim {claim_id}", code="not_found")
    if owner and not owner.is_also(claim.holder):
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
