"""Storing prompts and replies. Each distinct text is stored once, so repeated parts cost little."""

import hashlib
import sqlite3
from collections.abc import Sequence


def intern(db: sqlite3.Connection, body: str) -> int:
    """Return the id of a text, storing it first if it is new."""
    digest = hashlib.sha256(body.encode()).digest()[:16]
    row = db.execute("SELECT id FROM texts WHERE digest = ?", (digest,)).fetchone()
    row = (
        row or db.execute("INSERT INTO texts VALUES (NULL, ?, ?) RETURNING id", (digest, body)).fetchall()[0]
    )
    return int(row["id"])


def intern_prompt(db: sqlite3.Connection, parts: Sequence[str]) -> int | None:
    """Store a prompt as a linked list of its parts, and return its id (None if it is empty).

    A prompt that begins with the same parts as a stored prompt shares their rows, and adds only the rest.
    """
    digests, so_far = [], hashlib.sha256()
    for part in parts:
        so_far.update(part.encode())
        digests.append(so_far.digest()[:16])
    prompt, stored = 0, len(parts)
    while stored and not (prompt := _prompt_with(db, digests[stored - 1])):
        stored -= 1
    for part, digest in zip(parts[stored:], digests[stored:], strict=True):
        if part:
            link = (digest, prompt, intern(db, part))
            prompt = db.execute("INSERT INTO prompts VALUES (NULL, ?, ?, ?)", link).lastrowid or 0
    return prompt or None


def _prompt_with(db: sqlite3.Connection, digest: bytes) -> int:
    """Return the id of the stored prompt that has this digest, or 0 if there is none."""
    row = db.execute("SELECT id FROM prompts WHERE digest = ?", (digest,)).fetchone()
    return row["id"] if row else 0


def text(db: sqlite3.Connection, id: int | None) -> str:
    """Return the text that `intern` gave this id, or "" if the id is None."""
    return str(db.execute("SELECT body FROM texts WHERE id = ?", (id,)).fetchone()["body"]) if id else ""


def prompt(db: sqlite3.Connection, id: int | None) -> str:
    """Return the whole prompt that `intern_prompt` gave this id, or "" if the id is None."""
    parts = []
    while id:
        id, part = db.execute("SELECT start, part FROM prompts WHERE id = ?", (id,)).fetchone()
        parts.append(text(db, part))
    return "".join(reversed(parts))


def delete_unused_prompt(db: sqlite3.Connection, id: int) -> int:
    """Delete the parts of a prompt that nothing else uses, last part first. Return how many were deleted."""
    deleted = 0
    while id and not db.execute("SELECT 1 FROM prompts WHERE start = ?", (id,)).fetchone():
        start, part = db.execute("SELECT start, part FROM prompts WHERE id = ?", (id,)).fetchone()
        if not _delete_if_unused(db, "prompts", id):
            break
        _delete_if_unused(db, "texts", part)
        id, deleted = start, deleted + 1
    return deleted


def _delete_if_unused(db: sqlite3.Connection, table: str, id: int) -> bool:
    try:
        db.execute(f"DELETE FROM {table} WHERE id = ?", (id,))
    except sqlite3.IntegrityError:  # a foreign key refers to it
        return False
    return True
