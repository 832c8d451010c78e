"""The tokens with which seats (the agents of a run) call the gateway. Only their hashes are stored."""

import hashlib
import secrets
import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

TOKEN_VARIABLE = "ROUNDTABLE_MCP_TOKEN"  # holds the user's own token, which is never stored


class Bearer(NamedTuple):
    """The seat that a token was issued to."""

    agent_id: str
    role: str
    run_id: str


def new_token() -> str:
    return f"rts_{secrets.token_urlsafe(24)}"


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def reissue(db: sqlite3.Connection, run_id: str, bearers: Mapping[str, tuple[str, str]]) -> None:
    """Replace a run's tokens. `bearers` maps each new token's digest to its agent and role."""
    db.execute("DELETE FROM tokens WHERE run_id = ?", (run_id,))
    rows = [(hashed, run_id, *bearer) for hashed, bearer in bearers.items()]
    db.executemany("INSERT INTO tokens VALUES (?, ?, ?, ?)", rows)


def is_running_seat(db: sqlite3.Connection, agent_id: str) -> bool:
    """Return whether this agent is a seat of a run that is running."""
    query = (
        "SELECT 1 FROM runs CROSS JOIN tokens ON run_id = runs.id WHERE status = 'running' AND agent_id = ?"
    )
    return bool(db.execute(query, (agent_id,)).fetchone())


def bearer_of(db: sqlite3.Connection, token: str) -> Bearer | None:
    """Return the seat that a token belongs to, or None if it is unknown or its run has stopped."""
    row = db.execute(
        """SELECT agent_id, role, run_id FROM tokens JOIN runs ON runs.id = run_id
           WHERE digest = ? AND status = 'running'""",
        (digest(token),),
    ).fetchone()
    return Bearer(*row) if row else None
