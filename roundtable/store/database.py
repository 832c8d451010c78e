"""Opening the SQLite file, for the one writer or for any number of readers."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from roundtable.core.disk import disk_problem
from roundtable.core.errors import ConfigError, StoreError
from roundtable.core.spelling import fold
from roundtable.store.migrations import MIGRATIONS

APPLICATION_ID = int.from_bytes(b"RTBL")
OLDEST_SQLITE = (3, 37)  # the first with STRICT tables


def require_sqlite() -> None:
    """Raise `ConfigError` if the SQLite library that Python has loaded is too old for the store."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        needed = ".".join(map(str, OLDEST_SQLITE))
        raise ConfigError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Roundtable needs {needed} or newer",
            fix="upgrade the system's SQLite, or reinstall with a Python that brings its own, as uv's does",
        )


def open_for_writing(path: Path, migrations: Sequence[str] = MIGRATIONS) -> sqlite3.Connection:
    """Open the store, creating it or migrating it to the newest format. Hold the owner lock first."""
    with as_store_errors(path):
        db = _connect(path, "rwc")
        try:
            version = _version(db, path, len(migrations))
            if not version:  # it lets `prune` shrink the file in steps, and can be set only on an empty one
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            # On macOS, a plain fsync leaves the data in the drive's cache. Elsewhere these do nothing.
            db.executescript("PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON")
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
            db.execute("PRAGMA temp_store = MEMORY")  # or a command's savepoint spills into a file
            _migrate(db, version, migrations)
        except BaseException:
            db.close()
            raise
    return db


class Watched:
    """A check that open files have not been deleted or replaced, as by `git clean -x`.

    Writes to a deleted file succeed and are lost, so a process that keeps a file open has to check.
    """

    def __init__(self, *paths: Path) -> None:
        self._inodes: dict[Path, int | None] = dict.fromkeys(paths)

    def require_unchanged(self) -> None:
        """Raise `StoreError` if a path no longer leads to the file that it led to at the first check."""
        for path, known in self._inodes.items():
            try:
                inode = path.stat().st_ino
            except FileNotFoundError:
                inode = None
            if known not in (None, inode):
                raise StoreError(f"{path} was deleted or replaced while it was in use; start again")
            self._inodes[path] = inode


class _ThreadState(threading.local):
    db: sqlite3.Connection | None = None
    version = 0
    copy: sqlite3.Connection | None = None  # the migrated copy, if the store is in an older format
    copied_at = 0  # SQLite's `data_version` of the store when it was copied


class Reader:
    """Read-only access to a store. It needs no supervisor, and gives each thread its own connection.

    Only the writer may migrate the file. So a store in an older format is read through a migrated
    private copy, and queries need to know only the newest format.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._thread = _ThreadState()

    def has_tables(self) -> bool:
        """Return whether the store exists and a writer has set it up."""
        if not self.path.exists():
            return False
        with self._transaction() as db:
            return _version(db, self.path, len(MIGRATIONS)) > 0

    def verify(self) -> None:
        """Raise `StoreError` if the file is damaged, is another program's, or is from a newer release.

        Call it before anything is written to the file.
        """
        if self.has_tables():
            with self._transaction() as db:
                if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                    raise _damaged(self.path, "it fails SQLite's check")

    @contextlib.contextmanager
    def snapshot(self, *, or_empty: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield a connection that sees the store as it is at one moment.

        With `or_empty`, a store that does not exist yet reads as an empty one.
        """
        if not or_empty or self.path.exists():
            with self._transaction() as db:
                if self._thread.version < len(MIGRATIONS):  # an older store may be migrated at any time
                    self._thread.version = _version(db, self.path, len(MIGRATIONS))
                if self._thread.version or not or_empty:
                    yield self._in_newest_format(db)
                    return
        with contextlib.closing(_migrated_copy(None, 0)) as empty:
            yield empty

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with as_store_errors(self.path):
            self._thread.db = db = self._thread.db or _connect(self.path, "ro")
            db.execute("BEGIN")
            try:
                yield db
            finally:
                db.rollback()

    def _in_newest_format(self, db: sqlite3.Connection) -> sqlite3.Connection:
        thread = self._thread
        if thread.version in (0, len(MIGRATIONS)):
            thread.copy = None
            return db
        data_version = db.execute("PRAGMA data_version").fetchone()[0]
        if not thread.copy or thread.copied_at != data_version:
            thread.copy, thread.copied_at = _migrated_copy(db, thread.version), data_version
        return thread.copy


@contextlib.contextmanager
def as_store_errors(path: Path) -> Iterator[None]:
    """Turn SQLite's errors about the disk or the file into a `StoreError` with advice."""
    try:
        yield
    except sqlite3.Error as error:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                raise _damaged(path, str(error)) from None
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:  # a quota is an I/O error to SQLite
                unknown = StoreError(f"{path}: {error}: the disk is full or failing", fix="free some space")
                problem = disk_problem([path.parent]) or unknown
                raise StoreError(problem.cause, fix=problem.fix, code="disk_full") from None
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                if found := disk_problem([path.parent]):
                    raise StoreError(found.cause, fix=found.fix, code="disk_full") from None
                advice = "check that its folder is writable"
            case sqlite3.SQLITE_BUSY:
                advice = "close the other program that is writing to it"
            case _:
                raise
        raise StoreError(f"{path}: {error}; {advice}") from None


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    require_sqlite()
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    db = sqlite3.connect(uri, uri=True, timeout=10, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    return db


def _migrate(db: sqlite3.Connection, version: int, migrations: Sequence[str]) -> None:
    db.create_function("fold", 1, fold)
    db.create_function("reverse", 1, lambda text: text[::-1])
    for number, script in enumerate(migrations[version:], start=version + 1):
        stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}"
        db.executescript(f"BEGIN IMMEDIATE; {script}; {stamp}; COMMIT")


def _migrated_copy(source: sqlite3.Connection | None, version: int) -> sqlite3.Connection:
    """Return a private copy of a store in the newest format, or with no source, an empty store."""
    require_sqlite()
    copy = sqlite3.connect("", isolation_level=None)  # in memory, and in a temporary file if it grows
    copy.row_factory = sqlite3.Row
    if source:
        source.backup(copy)
    _migrate(copy, version, MIGRATIONS)
    copy.execute("PRAGMA query_only = ON")
    return copy


def _version(db: sqlite3.Connection, path: Path, newest: int) -> int:
    """Return the store's format, 0 for an empty file. Refuse a newer format or another program's file."""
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
