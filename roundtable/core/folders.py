"""Deleting folders, which may be large, and which a job may have left read-only."""

import contextlib
import os
import shutil
import stat
import subprocess
from collections.abc import Sequence
from pathlib import Path


def system_program(name: str) -> str:
    """Return the path of a standard program, such as `cp`. The system's own goes before one on PATH."""
    return shutil.which(name, path=f"{os.defpath}:{os.environ.get('PATH', '')}") or name


def remove_tree(path: Path) -> None:
    """Delete a file, a symlink or a whole folder, even a read-only one. A missing path is ignored."""
    if path.is_dir() and not path.is_symlink():
        try:
            shutil.rmtree(path)
        except PermissionError:
            make_folders_writable(path)
            shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def remove_large_tree(path: Path, hold: Sequence[int] = ()) -> None:
    """Do as `remove_tree`, in about half the time. The locks in `hold` stay held even if we are killed."""
    if path.is_dir():
        subprocess.run([system_program("rm"), "-rf", "--", path], env={}, capture_output=True, pass_fds=hold)
    remove_tree(path)  # rm leaves what is in read-only folders


def try_to_remove_tree(path: Path) -> None:
    """Do as `remove_tree`, and ignore a failure. It is for folders that a later clean-up finds again."""
    with contextlib.suppress(OSError):
        remove_tree(path)


def make_folders_writable(top: Path) -> None:
    """Make `top` and the folders in it writable. Some package managers and tests leave them read-only."""
    make_writable(str(top))
    for folder, folders, _ in os.walk(top):
        for name in folders:
            make_writable(f"{folder}/{name}")


def make_writable(folder: str) -> None:
    """Make one folder writable. A symlink is not followed."""
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK) and stat.S_ISDIR(os.lstat(folder).st_mode):
        Path(folder).chmod(0o755)
