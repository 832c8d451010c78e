"""Seats' tokens for the gateway. Only their hashes are stored."""

import hashlib
import secrets
import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

TOKEN_VARIABLE = "ROUNDTABLE_MCP_TOKEN"  # holds the user's own token, which is never stored


class Bearer(NamedTuple):
    agent_id: str
    role: str
    run_id: str


def new_token() -> str:
    return f"rts_{secrets.token_urlsafe(24)}"


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def reissue(db: sqlite3.Connection, run_id: str, bearers: Mapping[str, tuple[str, str]]) -> None:
    """`bearers` has the agent and the role for each digest. The run's earlier tokens stop working."""
    db.execute("DELETE FROM tokens WHERE run_id = ?", (run_id,))
    rows = [(hashed, run_id, *bearer) for hashed, bearer in bearers.items()]
    db.executemany("INSERT INTO tokens VALUES (?, ?, ?, ?)", rows)


def is_at_work(db: sqlite3.Connection, agent_id: str) -> bool:
    query = (
        "SELECT 1 FROM runs CROSS JOIN tokens ON run_id = runs.id WHERE status = 'running' AND agent_id = ?"
    )
    return bool(db.execute(query, (agent_id,)).fetchone())


def bearer_of(db: sqlite3.Connection, token: str) -> Bearer | None:
    row = db.execute(
        """SELECT agent_id, role, run_id FROM tokens JOIN runs ON runs.id = run_id
           WHERE digest = ? AND status = 'running'""",
        (digest(token),),
    ).fetchone()
    return Bearer(*row) if row else None
