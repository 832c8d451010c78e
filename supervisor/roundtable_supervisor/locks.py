"""File locks, which the kernel frees when their last holder dies, and where a store's actors meet."""

import contextlib
import fcntl
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path


def try_lock(path: Path, timeout_s: float = 0) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another holds it."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    give_up_at = time.monotonic() + timeout_s
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if time.monotonic() >= give_up_at:
                os.close(descriptor)
                return None
            time.sleep(0.01)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[int]:
    """Wait for the lock on a file or folder that exists."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def share_lock(path: Path) -> int:
    """A descriptor that holds the lock, along with any others who share it, until it is closed."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def is_locked(path: Path, *, shared_too: bool = False) -> bool:
    """Looking takes the lock for an instant, so give `try_lock` a little patience where others may look."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, (fcntl.LOCK_EX if shared_too else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def socket_directory(application: str, store: Path) -> Path:
    """Under /tmp, not $TMPDIR: the path must be short, and the same from a terminal as from cron."""
    private = Path("/tmp", f"{application}-{os.getuid()}")
    private.mkdir(mode=0o700, exist_ok=True)
    found = private.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{private} must be a folder that only you can open; remove it and try again")
    return private / hashlib.sha256(os.fsencode(store.resolve())).hexdigest()[:16]
