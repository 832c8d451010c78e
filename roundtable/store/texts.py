"""Text stored once however often it is used, so that prompts which repeat their parts cost little."""

import hashlib
import sqlite3
from collections.abc import Iterable


def intern(db: sqlite3.Connection, body: str) -> int:
    digest = hashlib.sha256(body.encode()).digest()[:16]
    row = db.execute("SELECT id FROM texts WHERE digest = ?", (digest,)).fetchone()
    row = (
        row or db.execute("INSERT INTO texts VALUES (NULL, ?, ?) RETURNING id", (digest, body)).fetchall()[0]
    )
    return int(row["id"])


def intern_prompt(db: sqlite3.Connection, parts: Iterable[str]) -> int | None:
    """Only what follows the longest start that is already stored takes room."""
    prompt = 0
    for part in parts:
        link = (prompt, intern(db, part))
        row = db.execute("SELECT id FROM prompts WHERE start = ? AND part = ?", link).fetchone()
        row = row or db.execute("INSERT INTO prompts VALUES (NULL, ?, ?) RETURNING id", link).fetchall()[0]
        prompt = row["id"]
    return prompt or None


def text(db: sqlite3.Connection, id: int | None) -> str:
    return str(db.execute("SELECT body FROM texts WHERE id = ?", (id,)).fetchone()["body"]) if id else ""


def prompt(db: sqlite3.Connection, id: int | None) -> str:
    parts = []
    while id:
        id, part = db.execute("SELECT start, part FROM prompts WHERE id = ?", (id,)).fetchone()
        parts.append(text(db, part))
    return "".join(reversed(parts))
