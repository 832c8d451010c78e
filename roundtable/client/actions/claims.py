"""Taking and ending claims in an agent's name. A `run_id` only labels the events."""

from roundtable.client.actions.connection import Connection
from roundtable.table import rpc
from roundtable.table.claims import Holder
from roundtable.table.records import ClaimRecord


def take_claim(connection: Connection, wanted: rpc.WantedClaim, terms: rpc.ClaimTerms) -> ClaimRecord:
    """Claim one resource, waiting in the claim queue if the terms allow it."""
    return rpc.take_claims(connection.call, [wanted], terms)[0]


def release_claim(
    connection: Connection, claim_id: str, actor: str, reason: str = "", run_id: str | None = None
) -> ClaimRecord:
    """Give up a claim. `actor` must be its holder."""
    return rpc.end_claim(connection.call, claim_id, "released", Holder(actor), reason, run_id)


def revoke_claim(
    connection: Connection, claim_id: str, actor: str, reason: str = "", run_id: str | None = None
) -> ClaimRecord:
    """Take a claim away from whoever holds it."""
    return rpc.end_claim(connection.call, claim_id, "revoked", Holder(actor), reason, run_id)


def renew_claim(
    connection: Connection,
    claim_id: str,
    actor: str,
    ttl_seconds: float | None = None,
    base_hash: str | None = None,
) -> ClaimRecord:
    """Restart a claim's time to live. A new `base_hash` also makes a suspended claim active again."""
    return rpc.renew_claim(connection.call, claim_id, Holder(actor), ttl_seconds, base_hash)


def expire_claims(
    connection: Connection, at: float | None = None, run_id: str | None = None
) -> list[ClaimRecord]:
    """Expire the claims whose time is up, now or at the time `at`, and return them."""
    return rpc.expire_claims(connection.call, at, run_id)


def reconcile_claims(
    connection: Connection, actor: str, agent_id: str | None = None, run_id: str | None = None
) -> list[ClaimRecord]:
    """Suspend the claims whose text has changed since their base hash was taken, and return them."""
    return rpc.reconcile_claims(connection.call, actor, agent_id, run_id)
