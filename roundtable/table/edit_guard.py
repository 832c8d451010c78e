"""Checks whether an edit by the user's own agent CLI would change what another agent has claimed."""

import os
import sqlite3
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from roundtable import symbols
from roundtable.table.claims import CONFLICTS, Claim, overlapping
from roundtable.table.resolve import symbol_hash
from roundtable.table.resources import Resource
from roundtable_supervisor import processes

_SHELLS = ("sh", "bash", "dash", "zsh")


def held_by_others(
    db: sqlite3.Connection, now: float, resource: Resource, is_ours: Callable[[Claim], bool]
) -> list[Claim]:
    """Return the unexpired claims of other agents that forbid writing to a resource."""
    found = overlapping(db, resource, CONFLICTS["write"])
    return [claim for claim in found if claim.expires_at > now and not is_ours(claim)]


def sibling_session(db: sqlite3.Connection) -> str | None:
    """Return the session id of the stdio bridge that runs under the same agent CLI as this hook.

    The hook and the bridge are both descendants of that CLI's process, so the bridge nearest to it is chosen.
    Return None if there is no such bridge, or if several are equally near.
    """
    ancestors = (pid for pid in processes.ancestry(os.getppid()) if not _is_a_shell(pid))
    harness, by_distance = next(ancestors, None), dict[int, list[str]]()
    for session_id, pid in db.execute("SELECT id, pid FROM sessions WHERE stale_at IS NOT NULL AND pid"):
        if harness in (ancestry := list(processes.ancestry(pid))):
            by_distance.setdefault(ancestry.index(harness), []).append(session_id)
    nearest = by_distance[min(by_distance)] if by_distance else []
    return nearest[0] if len(nearest) == 1 else None


def touched_by(edit: Mapping[str, Any], file: Path, held: list[Claim]) -> list[Claim]:
    """Return the claims that an edit of a file would violate.

    A claim on a symbol counts only if the edit changes that symbol's text.
    """
    if not any(claim.resource.symbol for claim in held) or not file.is_file():
        return held
    before = symbols.read_source(file).replace(b"\r\n", b"\n")
    if (after := _text_after(edit, before.decode(errors="surrogateescape"))) is None:
        return held
    changed = after.replace("\r\n", "\n").encode(errors="surrogateescape")
    return [
        claim
        for claim in held
        if not claim.resource.symbol
        or symbol_hash(claim.resource, before) != symbol_hash(claim.resource, changed)
    ]


def _text_after(edit: Mapping[str, Any], text: str) -> str | None:
    """Return the text after one of Claude Code's Write, Edit or MultiEdit calls, or None if it is unknown."""
    if isinstance(content := edit.get("content"), str):
        return content
    for step in edit["edits"] if isinstance(edit.get("edits"), list) else [edit]:
        match step:
            case {"old_string": str(old), "new_string": str(new)} if old and old in text:
                text = text.replace(old, new, -1 if step.get("replace_all") else 1)
            case _:
                return None
    return text


def _is_a_shell(pid: int) -> bool:
    words = processes.command_line(pid)
    return bool(words) and Path(words[0]).name in _SHELLS and "-c" in words
