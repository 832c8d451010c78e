"""Opening the file, for the one writer or for a reader."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from roundtable.core.errors import StoreError
from roundtable.store.migrations import MIGRATIONS

APPLICATION_ID = int.from_bytes(b"RTBL")


def open_for_writing(path: Path, migrations: Sequence[str] = MIGRATIONS) -> sqlite3.Connection:
    """Call this only under the owner lock."""
    with explained(path):
        db = _connect(path, "rwc")
        try:
            version = _version(db, path, len(migrations))
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
            db.execute("PRAGMA temp_store = MEMORY")  # or a command's savepoint spills into a file
            for number, script in enumerate(migrations[version:], start=version + 1):
                stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}"
                db.executescript(f"BEGIN IMMEDIATE; {script}; {stamp}; COMMIT")
        except BaseException:
            db.close()
            raise
    return db


class Watched:
    """Files that somebody keeps open. Deleted, as by `git clean -x`, they would go on taking writes."""

    def __init__(self, *paths: Path) -> None:
        self._inodes: dict[Path, int | None] = dict.fromkeys(paths)

    def require_unchanged(self) -> None:
        """Since each was first seen."""
        for path, known in self._inodes.items():
            try:
                inode = path.stat().st_ino
            except FileNotFoundError:
                inode = None
            if known not in (None, inode):
                raise StoreError(f"{path} was deleted or replaced while it was in use; start again")
            self._inodes[path] = inode


class Reader:
    """Needs no owner, and can change nothing. Each thread reads through a connection of its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()

    def has_tables(self) -> bool:
        if not self.path.exists():
            return False
        with self.snapshot() as db:
            return _version(db, self.path, len(MIGRATIONS)) > 0

    def verify(self) -> None:
        """Refuse a damaged, foreign or newer file before anything is written to it."""
        if self.has_tables():
            with self.snapshot() as db:
                if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                    raise _damaged(self.path, "it fails SQLite's check")

    @contextlib.contextmanager
    def snapshot(self, *, or_empty: bool = False) -> Iterator[sqlite3.Connection]:
        """Everything read inside is of one moment. `or_empty`, a store that is not there is empty."""
        if not or_empty or self.path.exists():
            with explained(self.path):
                self._local.db = db = getattr(self._local, "db", None) or _connect(self.path, "ro")
                db.execute("BEGIN")
                try:
                    if not or_empty or self._is_migrated(db):
                        yield db
                        return
                finally:
                    db.rollback()
        with contextlib.closing(sqlite3.connect(":memory:")) as blank:
            blank.row_factory = sqlite3.Row
            blank.executescript(";".join(MIGRATIONS))
            yield blank

    def _is_migrated(self, db: sqlite3.Connection) -> bool:
        """A connection's file that has its tables keeps them."""
        if not getattr(self._local, "version", 0):
            self._local.version = _version(db, self.path, len(MIGRATIONS))
        return bool(self._local.version)


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn what a disk can do to SQLite into advice. Other errors are bugs or refusals, and pass."""
    try:
        yield
    except sqlite3.Error as error:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                raise _damaged(path, str(error)) from None
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                advice = (
                    "the disk is full or failing. What was committed is safe: free some space, and resume"
                )
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                advice = "check that its folder is writable, and that the disk is not full"
            case sqlite3.SQLITE_BUSY:
                advice = "close the other program that is writing to it"
            case _:
                raise
        raise StoreError(f"{path}: {error}; {advice}") from None


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    db = sqlite3.connect(uri, uri=True, timeout=10, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    return db


def _version(db: sqlite3.Connection, path: Path, newest: int) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > newest:
        raise StoreError(
            f"{path} was written by a newer Roundtable (format {version}; this one reads up to {newest}). "
            "Upgrade Roundtable. The file was not changed"
        )
    ours = db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
    if not ours and db.execute("SELECT 1 FROM sqlite_schema").fetchone():
        raise StoreError(f"{path} is another program's database. Move it away, or choose another runs_dir")
    return version


def _damaged(path: Path, how: str) -> StoreError:
    return StoreError(
        f"{path} is corrupt ({how}), and was left as it is. Restore it from a backup, or move it away to "
        "start afresh; branches and reports do not depend on it"
    )
