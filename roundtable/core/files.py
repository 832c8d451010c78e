"""Atomic file writes: neither a concurrent reader nor a crash can see a half-written file."""

import contextlib
import secrets
from collections.abc import Mapping
from pathlib import Path


def write_atomically(files: Mapping[Path, str]) -> None:
    """Write each text to its path, through a temporary file that is then renamed.

    All the temporary files are written before any is renamed, so a full disk or a bad path changes nothing.
    """
    temporaries: dict[Path, Path] = {}
    try:
        for name, text in files.items():
            path = name.resolve()  # write through a symlink instead of replacing it
            if path.is_dir():
                raise IsADirectoryError(0, "Is a directory", str(name))
            path.parent.mkdir(parents=True, exist_ok=True)
            temporaries[path] = path.with_name(f".roundtable-{secrets.token_hex(4)}.tmp")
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
