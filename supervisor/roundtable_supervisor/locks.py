"""File locks, which the kernel releases when their holder dies, and the folder for a store's sockets."""

import contextlib
import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from roundtable_supervisor.clock import awake_time


def try_lock(path: Path, timeout_s: float = 0) -> int | None:
    """Try to take an exclusive lock. Return a descriptor that holds it until closed, or None on timeout."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    give_up_at = awake_time() + timeout_s
    while not _take(descriptor):
        if awake_time() >= give_up_at:
            os.close(descriptor)
            return None
        time.sleep(0.01)
    return descriptor


@contextlib.contextmanager
def locked(path: Path) -> Iterator[int]:
    """Hold an exclusive lock on an existing file or folder during the block, waiting for it if needed."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def locked_when_free(path: Path, while_waiting: Callable[[], None]) -> Iterator[int]:
    """Like `locked`, but call `while_waiting` often until the lock is free. It ends the wait by raising."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        while not _take(descriptor):
            while_waiting()
            time.sleep(0.02)
        yield descriptor
    finally:
        os.close(descriptor)


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def share_lock(path: Path) -> int:
    """Take a shared lock, and return a descriptor that holds it until it is closed."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def is_locked(path: Path, *, shared_too: bool = False) -> bool:
    """Return whether someone holds an exclusive lock on the file or, with `shared_too`, any lock.

    The check itself takes the lock for an instant, so give `try_lock` a short timeout on a file that others
    may be checking.
    """
    try:
        with path.open("rb") as file:
            fcntl.flock(file, (fcntl.LOCK_EX if shared_too else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def socket_directory(application: str, store: Path) -> Path:
    """Return the path of the private folder for the sockets of one store's actors.

    It is under /tmp, not $TMPDIR: the path must be short, and the same from a terminal as from cron.
    """
    private = Path("/tmp", f"{application}-{os.getuid()}")
    _make_private(private)
    import hashlib  # late, since it loads OpenSSL, which a command that only reads does not need

    return private / hashlib.sha256(os.fsencode(store.resolve())).hexdigest()[:16]


def restore_socket_directory(directory: Path) -> None:
    """Make a folder that `socket_directory` named, if it has been removed."""
    if not directory.exists():
        _make_private(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} must be a folder that only you can open; remove it and try again")
