"""Claims on files, symbols and named locks."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from roundtable.core.errors import Refused
from roundtable.store.rows import select_rows
from roundtable.table.claims import Claim, claims_where
from roundtable.table.records import ClaimStatus, ClaimType
from roundtable.table.resources import Resource
from roundtable.views.store import MAX_ROWS, Store

_HELD = "FROM claims WHERE status IN ('active', 'suspended')"
_BRIEF = ("id", "agent_id", "claim_type", "status", "resource_id")


@dataclass(frozen=True, slots=True)
class ClaimView:
    """The few fields of a claim that a list shows. They are much cheaper to read than a whole `Claim`."""

    id: str
    agent_id: str
    claim_type: ClaimType
    status: ClaimStatus
    resource_id: str

    @property
    def is_held(self) -> bool:
        return self.status in ("active", "suspended")

    @classmethod
    def of(cls, claim: Claim) -> "ClaimView":
        return cls(claim.id, claim.agent_id, claim.claim_type, claim.status, claim.resource.id)


@dataclass(frozen=True)
class ClaimFilter:
    """Which claims to list. A field that is None does not filter."""

    agent_id: str | None = None
    resource_id: str | None = None
    status: ClaimStatus | None = None


def named_claim(store: Store, claim_id: str) -> Claim:
    with store.snapshot() as db:
        if not (found := claims_where(db, "id = ?", claim_id)):
            raise Refused(f"there is no claim {claim_id}", code="not_found")
    return found[0]


def listed_claims(store: Store, wanted: ClaimFilter) -> list[ClaimView]:
    """Return the matching claims in brief, oldest first."""
    with store.snapshot() as db:
        return [ClaimView(*[row[key] for key in _BRIEF]) for row in select_rows(db, "claims", vars(wanted))]


def claims_in_full(store: Store, wanted: ClaimFilter) -> list[Claim]:
    """Return the matching claims, oldest first."""
    with store.snapshot() as db:
        return [Claim.of(row) for row in select_rows(db, "claims", vars(wanted))]


def held_claims(store: Store) -> list[ClaimView]:
    """Return the active and suspended claims, at most `MAX_ROWS` of them."""
    with store.snapshot() as db:
        return [ClaimView(*row) for row in db.execute(f"SELECT {', '.join(_BRIEF)} {_HELD} LIMIT {MAX_ROWS}")]


def held_claim_count(store: Store) -> int:
    with store.snapshot() as db:
        return int(db.execute(f"SELECT count(*) {_HELD}").fetchone()[0])


def resources_claimed_for(store: Store, task_id: str) -> list[str]:
    query = "SELECT resource_id FROM claims WHERE task_id = ? AND status = 'active'"
    with store.snapshot() as db:
        return [resource_id for (resource_id,) in db.execute(query, (task_id,))]


def claims_against_agent(store: Store, resource: Resource, agent_id: str) -> list[Claim]:
    """Return the claims of other agents that stop `agent_id` from writing to a resource."""
    return _held_by_others(store, resource, lambda claim: claim.agent_id == agent_id)


def claims_against_harness(store: Store, resource: Resource, agent_id: str | None) -> list[Claim]:
    """Return the claims that stop a harness (the agent CLI running this hook) from writing to a resource.

    Its own claims do not count: those of `agent_id`, and those of the session of its `mcp stdio` bridge.
    """
    from roundtable.table.edit_guard import held_by_others, sibling_session

    with store.snapshot() as db:
        if not held_by_others(db, time.time(), resource, lambda _: False):
            return []  # the usual case, which needs no look at processes
        session = sibling_session(db)

        def is_ours(claim: Claim) -> bool:
            return claim.agent_id in (agent_id, session) or bool(session and claim.session_id == session)

        return _held_by_others(store, resource, is_ours)


def _held_by_others(store: Store, resource: Resource, is_ours: Callable[[Claim], bool]) -> list[Claim]:
    from roundtable.table.edit_guard import (
        held_by_others,  # imported late, since it loads the source parsers and listing claims needs none
    )

    with store.snapshot() as db:
        return held_by_others(db, time.time(), resource, is_ours)
