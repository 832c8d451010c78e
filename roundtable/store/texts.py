"""Text stored once however often it is used, so that prompts which repeat their parts cost little."""

import hashlib
import sqlite3
from collections.abc import Iterable


def intern(db: sqlite3.Connection, text: str) -> int:
    digest = hashlib.sha256(text.encode()).digest()[:16]
    row = db.execute("SELECT id FROM texts WHERE digest = ?", (digest,)).fetchone()
    row = (
        row or db.execute("INSERT INTO texts VALUES (NULL, ?, ?) RETURNING id", (digest, text)).fetchall()[0]
    )
    return int(row["id"])


def joined(db: sqlite3.Connection, ids: Iterable[int]) -> str:
    return "".join(db.execute("SELECT body FROM texts WHERE id = ?", (id,)).fetchone()["body"] for id in ids)
