"""Granting claims: all or none, first come first served, and never into a deadlock.

Every request joins the line. One that may not wait is refused at once if it cannot be served.
"""

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field, replace
from operator import itemgetter

from pydantic import BaseModel

from roundtable.core.codes import Code
from roundtable.core.errors import Refused
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import insert, new_id, timestamp
from roundtable.table import claims, sessions
from roundtable.table.claims import CONFLICTS, Claim, Holder
from roundtable.table.records import (
    ClaimType,
    ResumePolicy,
)
from roundtable.table.resources import Resource

GONE_AFTER_S = 5.0  # past its own deadline, nobody is there to hear of a grant
MAX_NAMED = 5
_DEADLOCK = "Waiting would deadlock: that agent is waiting for you. Release yours, then ask for all at once"


class ClaimItem(BaseModel):
    resource: Resource
    claim_type: ClaimType
    base_hash: str | None = None  # the caller's word
    hash_now: str | None = None  # stands in for it, unless there is a wait in which the text may change
    id: str | None = None

    def conflicts_with(self, other: "ClaimItem") -> bool:
        return other.claim_type in CONFLICTS[self.claim_type] and self.resource.overlaps(other.resource)


class ClaimRequest(BaseModel):
    wishes: list[ClaimItem]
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
        """In the order of their heads, so that a wish meets only those whose head starts its own."""
        if self.holder.is_also(other.holder):
            return False
        wishes = [(wish.resource.head, wish, each) for each in (self, other) for wish in each.wishes]
        above: list[tuple[str, ClaimItem, ClaimRequest]] = []
        for head, wish, whose in sorted(wishes, key=itemgetter(0)):
            above = [each for each in above if head.startswith(each[0])]
            if any(petition is not whose and wish.conflicts_with(theirs) for _, theirs, petition in above):
                return True
            above.append((head, wish, whose))
        return False

    def __str__(self) -> str:
        return ", ".join(wish.resource.id for wish in self.wishes[:MAX_NAMED])


@dataclass(eq=False)
class Waiter:
    ticket: str
    petition: ClaimRequest
    until: float
    in_the_way: list[Claim] = field(default_factory=list)
    granted: list[Claim] = field(default_factory=list)
    refusal: Refused | None = None


def grant_waiting(db: sqlite3.Connection, now: float, newcomer: Waiter | None = None) -> None:
    """Run after anything that may have freed a resource."""
    rows = db.execute("SELECT * FROM waiters WHERE refusal IS NULL ORDER BY number").fetchall()
    line = [
        Waiter(row["ticket"], ClaimRequest.model_validate_json(row["petition"]), row["until"]) for row in rows
    ]
    line += [newcomer] if newcomer else []
    while line:
        for waiter in line:
            waiter.in_the_way = in_the_way(db, now, waiter.petition.wishes, waiter.petition.holder)
        if not (served := _next_served(line, now)):
            return
        line.remove(served)
        if served.refusal:
            refuse(db, served.ticket, served.refusal)
            if served is not newcomer:
                petition = served.petition
                event = events.ClaimRefused(
                    run_id=petition.run_id,
                    actor_id=petition.agent_id,
                    task_id=petition.task_id,
                    reason=str(served.refusal),
                )
                emit(db, now, event)
        else:
            db.execute("DELETE FROM waiters WHERE ticket = ?", (served.ticket,))
            served.granted = [_grant(db, now, served, wish) for wish in served.petition.wishes]


def refuse(db: sqlite3.Connection, ticket: str, refusal: Refused) -> None:
    """Take a request out of the queue, and store the refusal for its caller to read."""
    query = "UPDATE waiters SET refusal = ?, refusal_code = ? WHERE ticket = ?"
    db.execute(query, (str(refusal), refusal.code, ticket))


def turn_away(db: sqlite3.Connection, session_id: str) -> None:
    """What was granted to a session after its end, nothing would release."""
    query = "SELECT ticket FROM waiters WHERE refusal IS NULL AND json_extract(petition, '$.session_id') = ?"
    for (ticket,) in db.execute(query, (session_id,)).fetchall():
        refuse(db, ticket, Refused("its session ended while it waited; ask again", code="session_ended"))


def _next_served(line: list[Waiter], now: float) -> Waiter | None:
    """One to grant, or, with its `refusal` set, one to turn away."""
    waits_for: dict[Holder, set[Holder]] = defaultdict(set)
    for waiter in line:
        us, holders = waiter.petition.holder, {claim.holder for claim in waiter.in_the_way}
        if waiter.until <= now - (0 if holders else GONE_AFTER_S):
            return _refused(
                waiter, "claim_conflict", "Wait for it with wait_seconds, or work on something else"
            )
        if holders & _waiting_for(us, waits_for):
            return _refused(waiter, "claim_deadlock", _DEADLOCK)
        waits_for[us] |= holders
    if all(waiter.in_the_way for waiter in line):
        return None
    for place, waiter in enumerate(line):
        us = waiter.petition.holder
        behind_us = _waiting_for(us, waits_for)  # they can go on only after us, so we may pass them
        ahead = [
            each
            for each in line[:place]
            if each.petition.holder not in behind_us and each.petition.conflicts_with(waiter.petition)
        ]
        if not ahead and not waiter.in_the_way:
            return waiter
        if waiter.until <= now:
            first, until = ahead[0].petition, timestamp(ahead[0].until)
            why = f"{first.agent_id} is ahead of you in the line for {first}, until {until} at the latest"
            return _refused(waiter, "claim_queue_ahead", f"{why}. Join the line with wait_seconds")
        waits_for[us] |= {each.petition.holder for each in ahead}
    return None


def _waiting_for(holder: Holder, waits_for: dict[Holder, set[Holder]]) -> set[Holder]:
    """All who do so, directly or through others."""
    found, latest = set[Holder](), {holder}
    while latest := {
        who for who, whom in waits_for.items() if who not in found and not whom.isdisjoint(latest)
    }:
        found |= latest
    return found


def _refused(waiter: Waiter, code: Code, advice: str) -> Waiter:
    named, more = waiter.in_the_way[:MAX_NAMED], waiter.in_the_way[MAX_NAMED:]
    holders = "; ".join([*map(str, named), *["and there are more"] * bool(more)])
    message = f"{waiter.petition} was not granted: {holders + '. ' if holders else ''}{advice}"
    waiter.refusal = Refused(message, code=code)
    return waiter


def in_the_way(db: sqlite3.Connection, now: float, wishes: list[ClaimItem], holder: Holder) -> list[Claim]:
    """What has lapsed is cleared away here, so that nobody waits on a timer, or on a supervisor being up."""
    while True:
        conflicts = (claims.conflicting(db, wish.resource, wish.claim_type, holder) for wish in wishes)
        found = list({claim.id: claim for each in conflicts for claim in each}.values())
        if not found:
            return []
        lapsed = [claim for claim in found if claim.expires_at <= now]
        for claim in lapsed:
            claims.expire(db, now, claim)
        theirs = {name for claim in found for name in claim.holder}
        dead = [each for each in sessions.silent(db, now) if {each["agent_id"], each["id"]} & theirs]
        for session in dead:
            sessions.close_session(db, now, session, "stale")
        if not (lapsed or dead):
            return found


def _grant(db: sqlite3.Connection, now: float, waiter: Waiter, wish: ClaimItem) -> Claim:
    petition, resource = waiter.petition, wish.resource
    claim = Claim(
        **petition.model_dump(exclude={"wishes"}),
        id=wish.id or new_id("claim"),
        resource=resource,
        claim_type=wish.claim_type,
        status="active",
        base_hash=wish.base_hash or wish.hash_now,
        fence=0,
        created_at=now,
        expires_at=sessions.lease(db, now, petition.ttl_seconds, petition.session_id),
        reason="",
    )
    granted = events.ClaimGranted(**claims.event_fields(claim, claim.agent_id), claim_type=claim.claim_type)
    claim = replace(claim, fence=emit(db, now, granted))  # event ids only rise, as a fencing number must
    insert(
        db,
        "claims",
        **{column: value for column, value in vars(claim).items() if column != "resource"},
        ticket=waiter.ticket,
        resource_id=resource.id,
        resource_type=resource.type,
        path=resource.path,
        symbol=resource.symbol,
        scope=json.dumps(resource.scope),
        head=resource.head,
        tail=resource.tail,
        depth=resource.depth,
    )
    return claim
