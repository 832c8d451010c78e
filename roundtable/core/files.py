"""Atomic and durable file writes."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Mapping
from pathlib import Path


def write_atomically(files: Mapping[Path, str]) -> None:
    """Write each text to its path, through a temporary file that is then renamed.

    No reader sees a half-written file. All the temporary files are written before any is renamed, so a full
    disk or a bad path changes nothing.
    """
    temporaries: dict[Path, Path] = {}
    try:
        for name, text in files.items():
            path = name.resolve()  # write through a symlink instead of replacing it
            if path.is_dir():
                raise IsADirectoryError(0, "Is a directory", str(name))
            path.parent.mkdir(parents=True, exist_ok=True)
            temporaries[path] = path.with_name(f".roundtable-{os.urandom(4).hex()}.tmp")
            try:
                temporaries[path].write_text(text, encoding="utf-8")
            except OSError as error:
                error.filename = str(name)  # the user knows nothing of the temporary file
                raise
            if path.exists():
                temporaries[path].chmod(path.stat().st_mode)
        for path, temporary in temporaries.items():
            temporary.replace(path)
    finally:
        for temporary in temporaries.values():
            with contextlib.suppress(OSError):  # it was renamed, or never made
                temporary.unlink()


def sync(path: Path) -> None:
    """Wait until a file's contents, or a folder's entries, would survive a loss of power."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
            with contextlib.suppress(OSError):  # some file systems, such as network ones, have only fsync
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
