"""Ignored files. No commit holds them and no reset touches them, so a seat's effect on them is watched."""

import contextlib
import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from roundtable.workspace.excludes import is_cache
from roundtable.workspace.git import Git, display_path
from roundtable.workspace.sanitize import clear_the_way

_TOOLS_OWN = {"pyvenv.cfg", "CACHEDIR.TAG"}  # a folder that holds one of these is a cache


class Tampering(NamedTuple):
    added: list[str]  # and now moved out
    altered: list[str]  # changed or deleted


def ignored_paths(git: Git) -> list[str]:
    return git.records("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")


def begin_watch(git: Git, note: Path) -> None:
    """The note is a file, so that the watch outlasts a killed seat."""
    draft = note.with_suffix(".tmp")
    draft.write_text(json.dumps(_inventory(git)))
    draft.replace(note)


def end_watch(git: Git, note: Path, aside: Path) -> Tampering:
    """Move new ignored files out to `aside`: the branch would lack them, so no test may lean on them."""
    if not note.exists():
        return Tampering([], [])
    before, now = json.loads(note.read_text()), _inventory(git)
    added = sorted(now.keys() - before.keys())
    for path in added:
        clear_the_way(aside, aside / path)  # an earlier turn's symlink may lie there
        shutil.move(git.cwd / path, aside / path)
    note.unlink()
    altered = [path for path in sorted(before) if before[path] != _stamp(git.cwd / path)]
    return Tampering(list(map(display_path, added)), list(map(display_path, altered)))


def _inventory(git: Git) -> dict[str, list[int] | None]:
    files = []
    for path in (path for path in ignored_paths(git) if not is_cache(path)):
        if not path.endswith("/"):
            files.append(path)
            continue
        for folder, folders, names in os.walk(git.cwd / path):
            if _TOOLS_OWN.intersection(names):
                folders.clear()
                continue
            folders[:] = [name for name in folders if not is_cache(name)]
            files += [os.path.relpath(f"{folder}/{name}", git.cwd) for name in names if not is_cache(name)]
    return {path: _stamp(git.cwd / path) for path in files}


def _stamp(path: Path) -> list[int] | None:
    with contextlib.suppress(OSError):
        status = path.lstat()
        return [status.st_size, status.st_mtime_ns]
    return None
