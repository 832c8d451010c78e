"""Detection of an agent's changes to ignored files, which no commit records and no reset undoes."""

import json
import os
import shutil
import zlib
from pathlib import Path
from typing import NamedTuple

from roundtable.workspace.excludes import is_among, is_cache
from roundtable.workspace.git import Git, display_path
from roundtable.workspace.sanitize import prepare_destination
from roundtable.workspace.untracked import Untracked

_CACHE_MARKERS = {"pyvenv.cfg", "CACHEDIR.TAG"}  # a folder that holds one of these is a cache
WRITTEN_BY_TESTS = ("__pycache__", ".cache", ".vite", ".tmp")  # among installed packages


class IgnoredChanges(NamedTuple):
    """The ignored files that an agent added or altered during its turn."""

    added: list[str]  # these have been moved out of the worktree
    altered: list[str]  # changed or deleted


def begin_watch(untracked: Untracked, marker: Path, *, dependencies: bool, borrowed: list[str]) -> None:
    """Record the current ignored files in the file `marker`, which survives if the seat is killed.

    With `dependencies`, each folder of installed packages is recorded as a whole, although it is a cache.
    """
    git, paths = untracked.git, untracked.ignored()
    folders = _dependency_folders(git, paths) if dependencies else []
    # A new set-up would only copy a borrowed folder again, and lose a dependency that the task needs.
    stamps = {path: _stamp(git, path) for path in folders if not is_among(path.rstrip("/"), borrowed)}
    temporary = marker.with_suffix(".tmp")
    temporary.write_text(json.dumps(_inventory(git, paths) | stamps))
    temporary.replace(marker)


def end_watch(untracked: Untracked, marker: Path, aside: Path) -> IgnoredChanges:
    """Return the changes since `begin_watch`, and move any new ignored files to the folder `aside`.

    The branch will not contain those files, so no test may depend on them.
    """
    if not marker.exists():
        return IgnoredChanges([], [])
    git = untracked.git
    before, now = json.loads(marker.read_text()), _inventory(git, untracked.ignored())
    added = sorted(now.keys() - before.keys())
    for path in added:
        prepare_destination(aside, aside / path)  # an earlier turn's symlink may lie there
        shutil.move(git.cwd / path, aside / path)
    marker.unlink()
    altered = [path for path in sorted(before) if before[path] != _stamp(git, path)]
    return IgnoredChanges(list(map(display_path, added)), list(map(display_path, altered)))


def record_set_up(git: Git, note: Path) -> None:
    """List in the file `note` the ignored files and the installed packages that set-up has left."""
    paths = Untracked.find(git).ignored()
    note.write_text(json.dumps([*_inventory(git, paths), *_dependency_folders(git, paths)]))


def set_up_stamps(git: Git, note: Path) -> dict[str, list[int] | None]:
    """Return numbers for each path of `record_set_up`, which change when it is written or deleted."""
    return {path: _stamp(git, path) for path in json.loads(note.read_text())} if note.exists() else {}


def _dependency_folders(git: Git, ignored: list[str]) -> list[str]:
    """Return the ignored folders that hold installed packages, each with a slash at its end."""
    return [
        path
        for path in ignored
        if f"/{path}".endswith("/node_modules/") or os.path.lexists(git.cwd / path / "pyvenv.cfg")
    ]


def _inventory(git: Git, ignored: list[str]) -> dict[str, list[int] | None]:
    """Return the size and modification time of each ignored file outside the caches."""
    files = []
    for path in (path for path in ignored if not is_cache(path)):
        if not path.endswith("/"):
            files.append(path)
            continue
        for folder, folders, names in os.walk(git.cwd / path):
            if _CACHE_MARKERS.intersection(names):
                folders.clear()
                continue
            folders[:] = [name for name in folders if not is_cache(name)]
            files += [os.path.relpath(f"{folder}/{name}", git.cwd) for name in names if not is_cache(name)]
    return {path: _size_and_mtime(git.cwd / path) for path in files}


def _stamp(git: Git, path: str) -> list[int] | None:
    """Return numbers that change when a file does, or any installed file of a folder."""
    if not path.endswith("/"):
        return _size_and_mtime(git.cwd / path)
    checksum = 0
    for folder, folders, names in os.walk(git.cwd / path):
        folders[:] = sorted(name for name in folders if not name.startswith(WRITTEN_BY_TESTS))
        for name in sorted(names):
            file = f"{folder}/{name}"
            checksum = zlib.crc32(os.fsencode(f"{file} {_size_and_mtime(file)}"), checksum)
    return [checksum]


def _size_and_mtime(path: Path | str) -> list[int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]
