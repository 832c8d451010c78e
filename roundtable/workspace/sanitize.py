"""Safe handling of files that a sandboxed job has written, by code that runs outside the sandbox."""

import contextlib
import os
import shutil
from collections.abc import Collection
from pathlib import Path

from roundtable.core.folders import make_folders_writable, make_writable, remove_tree


def remove_unsafe_files(top: Path, no_repository_in: Collection[Path]) -> None:
    """Delete whatever could hang or redirect git: special files, `.git` pointers and some symlinks.

    git waits for ever on a FIFO named .gitignore, and follows a `.git` file wherever it points. Ordinary
    nested repositories stay, because package managers create them and git runs nothing from them. The
    exception is a `.git` folder directly inside one of the folders in `no_repository_in`.
    """
    pending = [(str(top), False)]
    while pending:
        folder, in_git = pending.pop()
        with contextlib.suppress(OSError):  # what is too deep for us is too deep for git
            make_writable(folder)
            for entry in list(os.scandir(folder)):
                is_git = entry.name.lower() == ".git"
                if is_git and folder == str(top):
                    continue
                if _is_unsafe(entry, is_git, in_git) or (is_git and Path(folder) in no_repository_in):
                    remove_tree(Path(entry))
                elif entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, in_git or is_git))


def _is_unsafe(entry: os.DirEntry[str], is_git: bool, in_git: bool) -> bool:
    if entry.is_symlink():
        return is_git or in_git or entry.name == ".gitmodules"
    if entry.is_file():
        return is_git or (in_git and entry.name == "commondir")
    return not entry.is_dir()


def remove_special_files(top: Path) -> None:
    """Delete everything below `top` that is neither a plain file nor a folder, symlinks included."""
    make_folders_writable(top)
    for folder, folders, names in os.walk(top):
        for path in (Path(folder, name) for name in (*folders, *names)):
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                path.unlink()


def copy_plain_files(original: Path, copy: Path, *, with_symlinks: bool = False) -> None:
    """Copy a file or a folder, without special files. Follow no symlink, and ignore a missing path."""
    if original.is_symlink():
        return
    if original.is_file():
        shutil.copy(original, copy)
    elif original.is_dir():
        copy.mkdir()
        for each in original.iterdir():
            if with_symlinks and each.is_symlink():
                (copy / each.name).symlink_to(each.readlink())
            else:
                copy_plain_files(each, copy / each.name, with_symlinks=with_symlinks)


def crosses_symlink(top: Path, path: Path) -> bool:
    """Return whether there is a symlink on the way down from `top` to `path`."""
    return Path(os.path.realpath(path)) != Path(os.path.realpath(top), path.relative_to(top))


def prepare_destination(top: Path, path: Path) -> None:
    """Make sure that a file written to `path` really ends up there.

    This creates its folders below `top`, and removes any symlink or file in the way, including `path` itself.
    """
    for step in reversed(path.relative_to(top).parents[:-1]):
        if (top / step).is_symlink() or not (top / step).is_dir():
            remove_tree(top / step)
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_tree(path)
