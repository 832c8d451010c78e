"""The claims that an agent lost without asking for it, and has not been told about yet."""

import sqlite3
from dataclasses import dataclass

from roundtable.table.claims import Claim, claims_where, overlapping

MAX_LISTED = 20
_OF_SESSION = "is_unreported_loss AND session_id = ?"
_OF_AGENT = "is_unreported_loss AND session_id IS NULL AND agent_id = ?"


@dataclass(frozen=True)
class Losses:
    """What an agent has to be told at its next call."""

    ids: list[str]  # of all its unreported losses
    claims: list[Claim]  # those that still matter: not claimed again, and not for a finished task

    @property
    def warning(self) -> str:
        named = [f"{each.resource.id} ({each.reason or each.status})" for each in self.claims[:MAX_LISTED]]
        more = f", and {len(self.claims) - MAX_LISTED} more" if self.claims[MAX_LISTED:] else ""
        return f"You no longer hold {', '.join(named)}{more}. Claim it again before you edit it."


def has_unreported_losses(db: sqlite3.Connection, session_id: str | None, agent_id: str | None) -> bool:
    """Return whether `unreported_losses` would find any. It takes no longer if there are many."""
    query = (
        f"SELECT 1 FROM claims WHERE {_OF_SESSION} UNION ALL SELECT 1 FROM claims WHERE {_OF_AGENT} LIMIT 1"
    )
    return bool(db.execute(query, (session_id, agent_id)).fetchone())


def unreported_losses(db: sqlite3.Connection, session_id: str | None, agent_id: str | None) -> Losses:
    """Return the losses of a session's claims, and of the claims that an agent made with no session."""
    lost = claims_where(db, _OF_SESSION, session_id) + claims_where(db, _OF_AGENT, agent_id)
    return Losses([claim.id for claim in lost], [claim for claim in lost if _still_matters(db, claim)])


def _still_matters(db: sqlite3.Connection, claim: Claim) -> bool:
    finished = "SELECT 1 FROM tasks WHERE id = ? AND status IN ('done', 'cancelled')"
    held_again = any(
        other.resource == claim.resource and other.holder.is_same_agent(claim.holder)
        for other in overlapping(db, claim.resource)
    )
    return not held_again and not db.execute(finished, (claim.task_id,)).fetchone()
