"""Giving the free pages of a store's file back to the file system."""

import contextlib
import os
import sqlite3

from roundtable.store.database import as_store_errors, open_for_writing
from roundtable.store.project_folder import ProjectFolder
from roundtable_supervisor.locks import try_lock


def free_pages(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA freelist_count").fetchone()[0])


def shrinks_in_steps(db: sqlite3.Connection) -> bool:
    """Return whether `release_pages` works. It does not in a file that the first release made."""
    return bool(db.execute("PRAGMA auto_vacuum").fetchone()[0])


def release_pages(db: sqlite3.Connection, limit: int) -> int:
    """Cut at most `limit` free pages off the file, in the open transaction. Return how many."""
    count = min(free_pages(db), limit) if shrinks_in_steps(db) else 0
    for _ in range(count):  # the pragma frees one page for each step, and Python steps it only once
        db.execute("PRAGMA incremental_vacuum(1)").close()
    return count


def rewrite(folder: ProjectFolder) -> bool:
    """Rewrite a store without its free pages, after which it `shrinks_in_steps`.

    That is one long transaction, so it is done as the store's owner. Return False if it has another.
    """
    if (lock := try_lock(folder.owner_lock, timeout_s=1)) is None:
        return False
    try:
        with as_store_errors(folder.database), contextlib.closing(open_for_writing(folder.database)) as db:
            db.executescript("PRAGMA temp_store = FILE; PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        os.close(lock)
    return True
