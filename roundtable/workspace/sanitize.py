"""Clearing what a sandboxed job could leave in its workspace to trap the git that we run outside."""

import contextlib
import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path


def remove_traps(top: Path, no_repository_in: Collection[Path]) -> None:
    """git waits for ever on a FIFO named .gitignore, and follows a `.git` wherever it points.

    A plain nested repository stays, since package managers make them and git runs nothing of theirs.
    """
    pending = [(str(top), False)]
    while pending:
        folder, in_git = pending.pop()
        with contextlib.suppress(OSError):  # what is too deep for us is too deep for git
            _open(folder)
            for entry in list(os.scandir(folder)):
                is_git = entry.name.lower() == ".git"
                if is_git and folder == str(top):
                    continue
                if _is_a_trap(entry, is_git, in_git) or (is_git and Path(folder) in no_repository_in):
                    remove_tree(Path(entry))
                elif entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, in_git or is_git))


def _is_a_trap(entry: os.DirEntry[str], is_git: bool, in_git: bool) -> bool:
    if entry.is_symlink():
        return is_git or in_git or entry.name == ".gitmodules"
    if entry.is_file():
        return is_git or (in_git and entry.name == "commondir")
    return not entry.is_dir()


def leads_elsewhere(top: Path, path: Path) -> bool:
    """Whether there is a symlink on the way down from `top` to `path`."""
    return Path(os.path.realpath(path)) != Path(os.path.realpath(top), path.relative_to(top))


def clear_the_way(top: Path, path: Path) -> None:
    """So that a file written at `path` lands there. Makes its folders."""
    for step in reversed(path.relative_to(top).parents[:-1]):
        if (top / step).is_symlink() or not (top / step).is_dir():
            remove_tree(top / step)
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_tree(path)


def remove_tree(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        open_folders(path)
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def open_folders(top: Path) -> None:
    """Some package managers and tests leave folders read-only."""
    _open(str(top))
    for folder, folders, _ in os.walk(top):
        for name in folders:
            _open(f"{folder}/{name}")


def _open(folder: str) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK) and stat.S_ISDIR(os.lstat(folder).st_mode):
        Path(folder).chmod(0o755)
