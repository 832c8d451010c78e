"""Claims as the store holds them, and the search for those that overlap a resource."""

import contextlib
import functools
import itertools
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self, TypedDict

from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import int_if_whole, timestamp
from roundtable.table.records import ClaimRecord, ClaimStatus, ClaimType, ResumePolicy
from roundtable.table.resources import Resource

DEFAULT_TTL_S = 900
MAX_CONFLICTS = 500
CONFLICTS: dict[ClaimType, tuple[ClaimType, ...]] = {
    "write": ("write", "exclusive"),
    "exclusive": ("write", "exclusive", "read", "review"),
    "read": ("exclusive",),
    "review": ("exclusive",),
}
_END_OF_NAME = re.compile(r"[/\n]")  # in `Resource.head`
_as_json = functools.cache(json.dumps)
_EVENTS: dict[ClaimStatus, type[events.ClaimDeactivated]] = {
    "released": events.ClaimReleased,
    "revoked": events.ClaimRevoked,
    "expired": events.ClaimExpired,
    "suspended": events.ClaimSuspended,
}


class Holder(NamedTuple):
    """Who holds a claim: an agent's name, and its session if it has one."""

    agent_id: str
    session_id: str | None = None  # the session of a stdio bridge, or RUN/AGENT for a team's seat

    @classmethod
    def seat(cls, run_id: str, agent_id: str) -> Self:
        """Return the holder that stands for a seat of a team's run."""
        return cls(agent_id, f"{run_id}/{agent_id}")

    def is_same_agent(self, other: "Holder") -> bool:
        """Return whether two holders are the same agent.

        The same name in two sessions is two agents, such as two stdio bridges or the seats of two runs.
        """
        sessions = {self.session_id, other.session_id} - {None}
        return self.agent_id == other.agent_id and len(sessions) < 2


@dataclass(frozen=True)
class Claim:
    """An agent's right to work on a resource for a limited time."""

    id: str
    resource: Resource
    agent_id: str
    session_id: str | None
    claim_type: ClaimType
    status: ClaimStatus
    task_id: str | None
    run_id: str | None
    base_hash: str | None
    rationale: str
    resume_policy: ResumePolicy
    fence: int  # a fencing token: each grant has a higher one than all earlier grants
    ttl_seconds: float
    created_at: float
    expires_at: float
    reason: str  # why it is no longer active

    @classmethod
    def of(cls, row: sqlite3.Row) -> Self:
        """Return the claim in a row of the `claims` table."""
        scope = tuple(json.loads(row["scope"]))
        resource = Resource(row["resource_type"], row["path"], row["symbol"], scope, bool(row["any_case"]))
        return cls(
            resource=resource,
            **{each.name: row[each.name] for each in fields(cls) if each.name != "resource"},
        )

    @property
    def holder(self) -> Holder:
        return Holder(self.agent_id, self.session_id)

    @property
    def is_held_by_seat(self) -> bool:
        """Whether a team's seat holds the claim. Such a claim ends with its task; others may last days."""
        return self.run_id is not None and self.holder == Holder.seat(self.run_id, self.agent_id)

    @property
    def record(self) -> ClaimRecord:
        resource = self.resource
        return {
            "id": self.id,
            "resource_id": resource.id,
            "resource_type": resource.type,
            "path": resource.path,
            "symbol": resource.symbol,
            "agent_id": self.agent_id,
            "session_id": self.session_id,
            "claim_type": self.claim_type,
            "status": self.status,
            "task_id": self.task_id,
            "run_id": self.run_id,
            "base_hash": self.base_hash,
            "rationale": self.rationale,
            "resume_policy": self.resume_policy,
            "fence": self.fence,
            "ttl_seconds": int_if_whole(self.ttl_seconds),
            "created_at": timestamp(self.created_at),
            "expires_at": timestamp(self.expires_at),
            "reason": self.reason,
        }

    @property
    def who_holds_what(self) -> str:
        task = f"for task {self.task_id}" if self.task_id else "with no task"
        return f"{self.agent_id} holds {self.resource.id} ({self.claim_type}) {task}"

    def __str__(self) -> str:
        return f"{self.who_holds_what}, and claim {self.id} expires at {timestamp(self.expires_at)}"


def claims_where(db: sqlite3.Connection, condition: str, *values: Any) -> list[Claim]:
    """Return the claims that meet an SQL condition, oldest first.

    They are sorted here, because with an ORDER BY SQLite would scan the table instead of using an index.
    """
    rows = db.execute(f"SELECT * FROM claims WHERE {condition}", values).fetchall()
    return [Claim.of(row) for row in sorted(rows, key=lambda row: row["number"])]


def overlapping(
    db: sqlite3.Connection, resource: Resource, types: Iterable[ClaimType] = tuple(CONFLICTS)
) -> Iterator[Claim]:
    """Yield the active claims of these types that overlap a resource, in no particular order.

    An index narrows the search to the claims that share the resource's head or tail.
    """
    index, column, within = "head", "head", ""
    if resource.type == "glob" and resource.max_depth:
        index, within = "depth", f"AND depth IN ({', '.join(map(str, range(resource.max_depth + 1)))})"
    elif resource.type == "glob" and len(resource.tail) > len(resource.head):
        index = column = "tail"
    key: str = getattr(resource, column)
    # Joins, because SQLite builds a temporary table for each `IN`.
    select = "SELECT claims.* FROM json_each(:types) AS types CROSS JOIN"
    among = f"""claims INDEXED BY active_claims_by_{index}
                WHERE status = 'active' AND claim_type = types.value {within}"""
    query = f"""{select} json_each(:starts) AS starts CROSS JOIN {among} AND {column} = starts.value
                UNION ALL {select} {among} AND {column} > :key AND {column} < :key || char(0x10FFFF)"""
    if column == "head" and not _is_any_glob_active(db):  # only a glob's head can end within a name
        starts = [key[: end.end()] for end in _END_OF_NAME.finditer(key)]
    else:
        starts = ["", *itertools.accumulate(key)]
    values = {"types": _as_json(tuple(types)), "starts": json.dumps(starts), "key": key}
    with contextlib.closing(db.execute(query, values)) as rows:
        for row in rows:
            tails_match = row["tail"].startswith(resource.tail) or resource.tail.startswith(row["tail"])
            if tails_match and (claim := Claim.of(row)).resource.overlaps(resource):
                yield claim


def _is_any_glob_active(db: sqlite3.Connection) -> bool:
    query = "SELECT 1 FROM claims INDEXED BY active_globs WHERE status = 'active' AND resource_type = 'glob'"
    return bool(db.execute(f"{query} LIMIT 1").fetchone())


def conflicting(db: sqlite3.Connection, resource: Resource, type: ClaimType, holder: Holder) -> list[Claim]:
    """Return the claims of other agents that conflict with a claim of this type on a resource.

    The list is cut at `MAX_CONFLICTS`, because a claim on the whole project would conflict with every claim.
    """
    others = (
        each for each in overlapping(db, resource, CONFLICTS[type]) if not each.holder.is_same_agent(holder)
    )
    return list(itertools.islice(others, MAX_CONFLICTS))


def overdue(db: sqlite3.Connection, now: float) -> list[Claim]:
    """Return the active claims whose TTL has run out."""
    return claims_where(db, "status = 'active' AND expires_at <= ?", now)


def deactivate(
    db: sqlite3.Connection,
    now: float,
    claim: Claim,
    status: ClaimStatus,
    actor: str,
    reason: str,
    run_id: str | None = None,
) -> Claim:
    """Release, revoke, expire or suspend a claim. The caller must then call `claim_queue.grant_waiting`."""
    db.execute("UPDATE claims SET status = ?, reason = ? WHERE id = ?", (status, reason, claim.id))
    emit(db, now, _EVENTS[status](**event_fields(claim, actor, run_id), reason=reason))
    if status in ("expired", "revoked"):
        mark_as_lost(db, claim)
    return replace(claim, status=status, reason=reason)


def mark_as_lost(db: sqlite3.Connection, claim: Claim) -> None:
    """Note that a claim's holder must be told of its end. A team looks after its own seats' claims."""
    if not claim.is_held_by_seat:
        db.execute("UPDATE claims SET is_unreported_loss = 1 WHERE id = ?", (claim.id,))


def expire(db: sqlite3.Connection, now: float, claim: Claim, run_id: str | None = None) -> list[Claim]:
    """Expire a claim and return it in a list. If a queued patch needs it, renew it and return an empty list.

    The time that a patch spends in the merge queue should not cost its author the claim.
    """
    if not is_queued(db, claim):
        return [deactivate(db, now, claim, "expired", "system", "its TTL ran out", run_id)]
    db.execute("UPDATE claims SET expires_at = ? WHERE id = ?", (now + max(claim.ttl_seconds, 1), claim.id))
    return []


def release_unless_needed(db: sqlite3.Connection, now: float, claim: Claim, reason: str) -> bool:
    """Release a claim unless an open proposal needs it, and return whether it was released.

    An agent may propose a patch and leave at once. The patch's claims then last until their TTL.
    """
    if db.execute("SELECT 1 FROM backing WHERE claim_id = ?", (claim.id,)).fetchone():
        return False
    deactivate(db, now, claim, "released", "system", reason)
    return True


def is_queued(db: sqlite3.Connection, claim: Claim) -> bool:
    """Return whether a proposal that needs this claim is waiting in the merge queue."""
    query = """SELECT 1 FROM backing JOIN jobs USING (proposal_id)
               WHERE claim_id = ? AND status = 'waiting' AND test_run_id IS NULL"""
    return bool(db.execute(query, (claim.id,)).fetchone())


def is_pinned(db: sqlite3.Connection, claim: Claim) -> bool:
    """Return whether a proposal that needs this claim is landing now, so that the claim cannot be ended."""
    query = """SELECT 1 FROM backing JOIN transactions USING (proposal_id)
               WHERE claim_id = ? AND status = 'applying'"""
    return bool(db.execute(query, (claim.id,)).fetchone())


class _EventFields(TypedDict):
    run_id: str | None
    actor_id: str
    task_id: str | None
    claim_id: str
    agent_id: str
    resource_id: str


def event_fields(claim: Claim, actor: str, run_id: str | None = None) -> _EventFields:
    """Return the fields that every event about this claim has. `run_id` overrides the claim's own."""
    return {
        "run_id": run_id or claim.run_id,
        "actor_id": actor,
        "task_id": claim.task_id,
        "claim_id": claim.id,
        "agent_id": claim.agent_id,
        "resource_id": claim.resource.id,
    }
