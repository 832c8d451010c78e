"""Temporary folders for one job, in a place from which its sandbox can mount them.

The process that started the job holds a lock beside the folder. An unlocked folder therefore belongs to a
dead job, and it and its container can be removed.
"""

import contextlib
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

from roundtable.core.disk import disk_error
from roundtable.core.errors import ConfigError
from roundtable.core.folders import remove_tree
from roundtable.sandbox.config import SandboxConfig
from roundtable_supervisor.locks import is_locked, locked, socket_directory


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
    parent = sandbox.job_folders or socket_directory("roundtable", Path("/")).with_name("jobs")
    folder = parent / secrets.token_hex(8)
    with contextlib.ExitStack() as stack:
        try:
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(parent):  # or a new folder could be deleted before it is locked
                for other in parent.iterdir():
                    if not is_in_use(other / "shown"):
                        _remove(other)
                (folder / "shown").mkdir(parents=True)
                (folder / "lock").touch()
                stack.enter_context(locked(folder / "lock"))
        except OSError as error:
            raise disk_error(error.errno, parent) or ConfigError(
                f"a sandbox's files cannot be put in {parent} ({error.strerror})",
                fix="set XDG_STATE_HOME to a writable folder",
            ) from None
        stack.callback(_remove, folder)
        yield folder / "shown"  # the lock is not mounted, or the job could hold it and seem alive


def is_in_use(folder: Path) -> bool:
    """Return whether the process that created this job folder is still using it."""
    try:
        return is_locked(folder.with_name("lock"))
    except OSError:
        return True  # it belongs to another user


def _remove(folder: Path) -> None:
    with contextlib.suppress(OSError):  # the next job tries again
        remove_tree(folder)
