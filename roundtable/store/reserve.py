"""Disk space that the writer keeps back, so that it can still store a paid reply when the disk fills."""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import IO

from roundtable.core.disk import MIN_FREE_BYTES, disk_problem

RESERVE_BYTES = MIN_FREE_BYTES // 2  # so that the disk still counts as full once this is given up


class Reserve:
    """A file that only takes up space. It has no name, so it is gone when its process ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None

    def take(self) -> None:
        """Take the space, unless it is held already or the disk is short of it."""
        if self._file or disk_problem([self._folder], RESERVE_BYTES + MIN_FREE_BYTES):
            return
        with contextlib.suppress(OSError):
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
            self._file.write(os.urandom(RESERVE_BYTES))  # a file system may compress zeros to nothing

    def give_up(self) -> bool:
        """Free the space, and return whether any was held."""
        file, self._file = self._file, None
        if file:
            file.close()
        return file is not None
