"""Temporary folders for one job, in a place from which its sandbox can mount them.

The process that started the job holds a lock beside the folder. An unlocked folder therefore belongs to a
dead job, and it and its container can be removed.
"""

import contextlib
import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from roundtable.core.disk import disk_error
from roundtable.core.errors import ConfigError
from roundtable.core.folders import try_to_remove_tree
from roundtable.core.user_folders import user_folder
from roundtable.sandbox.config import SandboxConfig
from roundtable_supervisor.locks import is_locked, locked, socket_directory


def place_for_containers(env: Mapping[str, str]) -> Path | None:
    """Return the folder for the job folders of containers, or None for the usual one, under /tmp.

    An engine in a virtual machine may mount only the home folder, so /tmp serves only if that is read-only.
    """
    place = Path(os.path.realpath(user_folder("state", env) / "jobs"))
    nearest = next(filter(os.path.exists, (place, *place.parents)))
    return place if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK) else None


def remove_dead_job_folders(env: Mapping[str, str]) -> None:
    """Delete what killed containers have left in the user's state folder, which no restart empties."""
    if parent := place_for_containers(env):
        with contextlib.suppress(OSError), locked(parent):
            _remove_dead(parent)


@contextlib.contextmanager
def scratch_folder(sandbox: SandboxConfig) -> Iterator[Path]:
    """Create an empty folder that a job in this sandbox can be given, and remove it after the block."""
    if sandbox.kind == "container":
        with job_folder(sandbox) as folder:
            yield folder
    else:
        with tempfile.TemporaryDirectory(prefix="roundtable-", ignore_cleanup_errors=True) as name:
            yield Path(name).resolve()


@contextlib.contextmanager
def job_folder(sandbox: SandboxConfig) -> Iterator[Path]:
    """Create and lock a new folder, after deleting those of dead jobs. Remove it after the block."""
    parent = sandbox.job_folders or socket_directory("roundtable", Path("/")).with_name("jobs").resolve()
    folder = parent / secrets.token_hex(8)
    with contextlib.ExitStack() as stack:
        try:
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(parent):  # or a new folder could be deleted before it is locked
                _remove_dead(parent)
                (folder / "shown").mkdir(parents=True)
                # Open for writing, or a home folder on NFS would refuse the lock.
                fcntl.flock(stack.enter_context((folder / "lock").open("w")), fcntl.LOCK_EX)
        except OSError as error:
            raise disk_error(error.errno, parent) or ConfigError(
                f"a sandbox's files cannot be put in {parent} ({error.strerror})",
                fix="set XDG_STATE_HOME to a writable folder",
            ) from None
        stack.callback(try_to_remove_tree, folder)
        yield folder / "shown"  # the lock is not mounted, or the job could hold it and seem alive


def is_in_use(folder: Path) -> bool:
    """Return whether the process that created this job folder is still using it."""
    try:
        return is_locked(folder.with_name("lock"))
    except OSError:
        return True  # it belongs to another user


def _remove_dead(parent: Path) -> None:
    for folder in parent.iterdir():
        if not is_in_use(folder / "shown"):
            try_to_remove_tree(folder)
