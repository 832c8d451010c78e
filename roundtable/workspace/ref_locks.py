"""Finding the lock files that keep git from changing a ref. A git that was killed leaves them behind."""

import contextlib
import os
import shlex
import time
from collections.abc import Iterable
from pathlib import Path

from roundtable.core.errors import GitError


def lock_problem(
    common_dir: Path, refs: Iterable[str], *, packed_too: bool = False, min_age_s: float = 0
) -> GitError | None:
    """Return the error for a lock on one of these refs, or None if there is none.

    `packed_too` adds the lock on packed-refs, which git needs to delete a ref. A lock that is younger than
    `min_age_s` is taken for that of a git command that is about to finish.
    """
    for name in (*refs, "reftable/tables.list", *(["packed-refs"] if packed_too else [])):
        lock = common_dir / f"{name}.lock"
        with contextlib.suppress(OSError):
            if abs(time.time() - lock.stat().st_mtime) >= min_age_s:
                return GitError(
                    f"git's {name} is locked",
                    fix=f"if no git command is running, run `rm {shlex.quote(str(lock))}`",
                    code="branch_busy",
                )
    return None


def locked_refs_under(common_dir: Path, folder: str) -> list[str]:
    """Return the names of the locked refs in a folder such as `refs/heads`, at any depth."""
    return [
        str(Path(place, name).relative_to(common_dir)).removesuffix(".lock")
        for place, _, names in os.walk(common_dir / folder)  # `rglob` raises if git removes a folder
        for name in names
        if name.endswith(".lock")
    ]
