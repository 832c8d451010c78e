"""The claim queue, which grants requests in order, each with all of its claims or none, and avoids deadlock.

Every request goes through the queue. A request that may not wait is refused at once if it cannot be granted.
A waiting request is a row of `waiters`, whose column `petition` is the stored name for the `ClaimRequest`.
"""

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from operator import itemgetter

from pydantic import BaseModel

from roundtable.core.codes import Code
from roundtable.core.errors import Refused
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import Record, insert, new_id, timestamp
from roundtable.table import claims, sessions
from roundtable.table.claims import CONFLICTS, Claim, Holder
from roundtable.table.records import ClaimType, ResumePolicy
from roundtable.table.resources import Resource

GONE_AFTER_S = 5.0  # this long after its deadline, a request's caller is taken to have gone
MAX_LISTED = 5  # resources or claims in one message
_DEADLOCK = "Waiting would deadlock: that agent is waiting for you. Release yours, then ask for all at once"


class ClaimItem(BaseModel):
    """One resource of a request for claims."""

    resource: Resource
    claim_type: ClaimType
    base_hash: str | None = None  # as the caller gave it
    hash_now: str | None = None  # the default base hash; not kept while waiting, as the text may change
    id: str | None = None

    def conflicts_with(self, other: "ClaimItem") -> bool:
        return other.claim_type in CONFLICTS[self.claim_type] and self.resource.overlaps(other.resource)


class ClaimRequest(BaseModel):
    """An agent's request for one or more claims. A request that waits is stored as this model's JSON."""

    wishes: list[ClaimItem]  # the items, under their stored name
    agent_id: str
    session_id: str | None
    task_id: str | None
    run_id: str | None
    rationale: str
    resume_policy: ResumePolicy
    ttl_seconds: float

    @property
    def holder(self) -> Holder:
        return Holder(self.agent_id, self.session_id)

    def conflicts_with(self, other: "ClaimRequest") -> bool:
        """Return whether two requests cannot both be granted.

        The items are sorted by `Resource.head`, so each is compared only with those whose head is a prefix of
        its own.
        """
        if self.holder.is_same_agent(other.holder):
            return False
        items = [(item.resource.head, item, each) for each in (self, other) for item in each.wishes]
        enclosing: list[tuple[str, ClaimItem, ClaimRequest]] = []
        for head, item, owner in sorted(items, key=itemgetter(0)):
            enclosing = [each for each in enclosing if head.startswith(each[0])]
            if any(request is not owner and item.conflicts_with(theirs) for _, theirs, request in enclosing):
                return True
            enclosing.append((head, item, owner))
        return False

    def __str__(self) -> str:
        return ", ".join(item.resource.id for item in self.wishes[:MAX_LISTED])


@dataclass(eq=False)
class Waiter:
    """A request in the claim queue, and what `grant_waiting` has decided about it."""

    ticket: str
    request: ClaimRequest
    until: float
    blocked_by: list[Claim] = field(default_factory=list)
    granted: list[Claim] = field(default_factory=list)
    refusal: Refused | None = None


def grant_waiting(db: sqlite3.Connection, now: float, newcomer: Waiter | None = None) -> None:
    """Grant or refuse every queued request that can be decided now, with `newcomer` at the back.

    Call it after anything that may have freed a resource.
    """
    rows = db.execute("SELECT * FROM waiters WHERE refusal IS NULL ORDER BY number").fetchall()
    queue = [
        Waiter(row["ticket"], ClaimRequest.model_validate_json(row["petition"]), row["until"]) for row in rows
    ]
    queue += [newcomer] if newcomer else []
    while queue:
        for waiter in queue:
            waiter.blocked_by = blocking_claims(db, now, waiter.request.wishes, waiter.request.holder)
        is_unopposed = queue == [newcomer] and not queue[0].blocked_by  # the usual case
        if not (decided := newcomer if is_unopposed else _next_decided(queue, now)):
            return
        queue.remove(decided)
        if decided.refusal:
            refuse(db, decided.ticket, decided.refusal)
            if decided is not newcomer:
                request = decided.request
                event = events.ClaimRefused(
                    run_id=request.run_id,
                    actor_id=request.agent_id,
                    task_id=request.task_id,
                    reason=str(decided.refusal),
                )
                emit(db, now, event)
        else:
            if decided is not newcomer:
                db.execute("DELETE FROM waiters WHERE ticket = ?", (decided.ticket,))
            decided.granted = [_grant(db, now, decided, item) for item in decided.request.wishes]


def refuse(db: sqlite3.Connection, ticket: str, refusal: Refused) -> None:
    """Take a request out of the queue, and store the refusal for its caller to read."""
    query = "UPDATE waiters SET refusal = ?, refusal_code = ? WHERE ticket = ?"
    db.execute(query, (str(refusal), refusal.code, ticket))


def refuse_session(db: sqlite3.Connection, session_id: str) -> None:
    """Refuse the queued requests of a session that has ended, since nothing would release their claims."""
    query = "SELECT ticket FROM waiters WHERE refusal IS NULL AND json_extract(petition, '$.session_id') = ?"
    for (ticket,) in db.execute(query, (session_id,)).fetchall():
        refuse(db, ticket, Refused("its session ended while it waited; ask again", code="session_ended"))


def _next_decided(queue: list[Waiter], now: float) -> Waiter | None:
    """Return the next waiter to grant, or one to refuse with its `refusal` set, or None if all must wait."""
    waits_for: dict[Holder, set[Holder]] = defaultdict(set)
    for waiter in queue:
        holder, blockers = waiter.request.holder, {claim.holder for claim in waiter.blocked_by}
        if waiter.until <= now - (0 if blockers else GONE_AFTER_S):
            return _refused(
                waiter, "claim_conflict", "Wait for it with wait_seconds, or work on something else"
            )
        if blockers & _waiting_for(holder, waits_for):
            return _refused(waiter, "claim_deadlock", _DEADLOCK)
        waits_for[holder] |= blockers
    if all(waiter.blocked_by for waiter in queue):
        return None
    for position, waiter in enumerate(queue):
        holder = waiter.request.holder
        waiting_for_holder = _waiting_for(holder, waits_for)  # the holder may overtake these
        ahead = [
            each
            for each in queue[:position]
            if each.request.holder not in waiting_for_holder and each.request.conflicts_with(waiter.request)
        ]
        if not ahead and not waiter.blocked_by:
            return waiter
        if waiter.until <= now:
            first, until = ahead[0].request, timestamp(ahead[0].until)
            why = f"{first.agent_id} is ahead of you in the queue for {first}, until {until} at the latest"
            return _refused(waiter, "claim_queue_ahead", f"{why}. Join the queue with wait_seconds")
        waits_for[holder] |= {each.request.holder for each in ahead}
    return None


def _waiting_for(holder: Holder, waits_for: dict[Holder, set[Holder]]) -> set[Holder]:
    """Return everyone who waits for `holder`, directly or through others."""
    found, latest = set[Holder](), {holder}
    while latest := {
        who for who, whom in waits_for.items() if who not in found and not whom.isdisjoint(latest)
    }:
        found |= latest
    return found


def _refused(waiter: Waiter, code: Code, advice: str) -> Waiter:
    """Set a waiter's refusal, with a message that lists the blocking claims, and return the waiter."""
    named, more = waiter.blocked_by[:MAX_LISTED], waiter.blocked_by[MAX_LISTED:]
    holders = "; ".join([*map(str, named), *["and there are more"] * bool(more)])
    message = f"{waiter.request} was not granted: {holders + '. ' if holders else ''}{advice}"
    waiter.refusal = Refused(message, code=code)
    return waiter


def blocking_claims(
    db: sqlite3.Connection, now: float, items: list[ClaimItem], holder: Holder
) -> list[Claim]:
    """Return the claims of other agents that conflict with these items.

    Conflicting claims that are overdue, and their holders' stale sessions, are ended here first. That way no
    request has to wait for a timer or for the daemon.
    """
    while True:
        conflicts = (claims.conflicting(db, item.resource, item.claim_type, holder) for item in items)
        found = list({claim.id: claim for each in conflicts for claim in each}.values())
        if not found:
            return []
        lapsed = [claim for claim in found if claim.expires_at <= now]
        for claim in lapsed:
            claims.expire(db, now, claim)
        theirs = {name for claim in found for name in claim.holder}
        dead = [
            each for each in sessions.overdue_sessions(db, now) if {each["agent_id"], each["id"]} & theirs
        ]
        for session in dead:
            sessions.close_session(db, now, session, "stale")
        if not (lapsed or dead):
            return found


def _grant(db: sqlite3.Connection, now: float, waiter: Waiter, item: ClaimItem) -> Claim:
    request, resource = waiter.request, item.resource
    granted = events.ClaimGranted(
        run_id=request.run_id,
        actor_id=request.agent_id,
        task_id=request.task_id,
        claim_id=item.id or new_id("claim"),
        agent_id=request.agent_id,
        resource_id=resource.id,
        claim_type=item.claim_type,
    )
    columns: Record = {
        **{name: value for name, value in vars(request).items() if name != "wishes"},
        "id": granted.claim_id,
        "claim_type": item.claim_type,
        "status": "active",
        "base_hash": item.base_hash or item.hash_now,
        "fence": emit(db, now, granted),  # event ids only rise, as a fencing number must
        "created_at": now,
        "expires_at": sessions.claim_expiry(db, now, request.ttl_seconds, request.session_id),
        "reason": "",
    }
    insert(
        db,
        "claims",
        **columns,
        ticket=waiter.ticket,
        resource_id=resource.id,
        resource_type=resource.type,
        path=resource.path,
        symbol=resource.symbol,
        scope=json.dumps(resource.scope),
        any_case=resource.any_case,
        head=resource.head,
        tail=resource.tail,
        depth=resource.depth,
    )
    return Claim(resource=resource, **columns)
