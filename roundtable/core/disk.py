"""Finding out whether a disk can be written to.

Programs such as git and test runners report a full disk only in words, so the disk itself is asked.
"""

import contextlib
import errno
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from roundtable.core.errors import RoundtableError
from roundtable_supervisor.clock import awake_time

MIN_FREE_BYTES = 2 * 2**20  # a disk with less counts as full
TRIAL_WRITE_EVERY_S = 1.0
_BLOCK = bytes(2**16)  # a process would keep the memory of one large write
_PROBLEMS = {
    errno.ENOSPC: ("is full", "free some space on it"),
    errno.EDQUOT: ("is full: your quota is used up", "free some space on it, or have the quota raised"),
    errno.EROFS: ("has become read-only", "check it for errors, and mount it for writing again"),
}


def temporary_folder(env: Mapping[str, str]) -> Path:
    """Return the folder in which a program with these variables makes its temporary files."""
    return Path(env.get("TMPDIR") or "/tmp")


def disk_error(number: int | None, place: object) -> RoundtableError | None:
    """Return the error for an errno that means a full or read-only disk, or None for any other."""
    if number not in _PROBLEMS:
        return None
    state, fix = _PROBLEMS[number]
    return RoundtableError(
        f"{f'the disk of {place}' if place else 'a disk'} {state}", fix=fix, code="disk_full"
    )


def disk_problem(paths: Iterable[Path], needed_bytes: int = MIN_FREE_BYTES) -> RoundtableError | None:
    """Return the error for the first of these paths whose disk cannot take a new file, or None.

    It writes a file that has no name, since free space alone shows neither a quota nor a lack of inodes.
    """
    import tempfile  # late, since with `shutil` and `random` it would slow every command's start

    tried = set()
    for path in paths:
        folder = next(each for each in (path, *path.absolute().parents) if os.path.isdir(each))  # noqa: PTH112
        try:
            if (device := folder.stat().st_dev) not in tried:
                with tempfile.TemporaryFile(dir=folder) as file:
                    file.writelines([_BLOCK] * math.ceil(needed_bytes / len(_BLOCK)))
                tried.add(device)
        except OSError as error:
            if problem := disk_error(error.errno, path):
                return problem
    return None


def require_room(paths: Iterable[Path]) -> None:
    """Raise an error with the code `disk_full` unless the disk of each path can be written to."""
    if problem := disk_problem(paths):
        raise problem


def _lacks_free_space(path: Path) -> bool:
    with contextlib.suppress(OSError):
        disk = os.statvfs(path)
        free_blocks = disk.f_bavail if os.geteuid() else disk.f_bfree
        return bool(disk.f_blocks) and free_blocks * disk.f_frsize < MIN_FREE_BYTES
    return False


class FrequentRoomCheck:
    """`require_room` for one folder that is checked many times a second.

    The trial write takes a millisecond, so for a while after one has worked, only the free space is read.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._written_at = folder, -math.inf

    def require_room(self) -> None:
        if awake_time() - self._written_at > TRIAL_WRITE_EVERY_S or _lacks_free_space(self._folder):
            require_room([self._folder])
            self._written_at = awake_time()


class SpaceWatch:
    """Notices a disk that fills while a program runs. Many programs free the space again as they fail."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths, self._filled = list(paths), list[Path]()

    def look(self) -> None:
        """Note any disk that is full now. It is cheap enough to call many times a second."""
        self._filled = self._filled or list(filter(_lacks_free_space, self._paths))

    def require_room(self, *, has_failed: bool) -> None:
        """Raise `disk_full` if a disk is full now, or if the program has failed and one was full earlier."""
        require_room(self._paths)
        if has_failed and self._filled and (problem := disk_error(errno.ENOSPC, self._filled[0])):
            raise problem
