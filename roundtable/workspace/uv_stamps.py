"""Telling uv that a copied install of the project is up to date.

uv records when the project's files were written, and another checkout has other times. So `uv run` would
build the project again, and the agent that ran it would seem to have altered its dependencies. If uv changes
these records, that is all that happens.
"""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlsplit

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")


def renew(top: Path, references: Iterable[str]) -> None:
    """Renew the record of each package that was installed from the workspace `top`.

    `references` are the files that hold the workspace's path.
    """
    for origin in (top / name for name in references if name.endswith(".dist-info/direct_url.json")):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, subprocess.SubprocessError):
            project = Path(unquote(urlsplit(json.loads(origin.read_bytes())["url"]).path))
            record = origin.with_name("uv_cache.json")
            if record.is_file() and not record.is_symlink():
                _renew(record, project)


def _renew(record: Path, project: Path) -> None:
    stamps, manifests = json.loads(record.read_bytes()), [project / name for name in _MANIFESTS]
    stamps["timestamp"] = _as_stamp(max(each.stat().st_ctime_ns for each in manifests if each.is_file()))
    folders = stamps.get("directories", {})
    for name in folders:
        if isinstance(folders[name], int):
            folders[name] = (project / name).stat().st_ino
        elif folders[name]:
            folders[name] = _as_stamp(_created_ns(project / name))
    record.write_text(json.dumps(stamps))


def _created_ns(folder: Path) -> int:
    """Return when a folder was made. Python does not tell that on Linux, nor exactly on macOS."""
    options = ("-c", "%.9W") if sys.platform == "linux" else ("-f", "%.9FB")
    shown = subprocess.run(["stat", *options, folder], env={}, capture_output=True, check=True).stdout
    return int(shown.replace(b".", b""))


def _as_stamp(nanoseconds: int) -> dict[str, int]:
    return dict(zip(("secs_since_epoch", "nanos_since_epoch"), divmod(nanoseconds, 10**9), strict=True))
