"""The `copy_files` setting: ignored files that are copied from the user's checkout into a workspace."""

import os
import shutil
from pathlib import Path

from roundtable.core import globs
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import assignments, find_secrets
from roundtable.workspace.sanitize import crosses_symlink
from roundtable.workspace.source import Source
from roundtable.workspace.workspace import Workspace

MAX_SCANNED_BYTES = 2**16  # of a copied file, for secrets


def files_to_copy(source: Source, pattern: str) -> list[str]:
    """Return the paths that one `copy_files` pattern matches, relative to the top of the checkout."""
    assert source.folder
    if not (found := globs.find(source.folder, pattern)):
        raise ConfigError(f"nothing in {source.folder} matches `{pattern}`")
    paths = (path.relative_to(source.folder) for path in found)
    return [source.subfolder + str(path) for path in paths if ".git" not in path.parts]


def secrets_among(source: Source, copies: list[str]) -> dict[str, str]:
    """Return the secrets in the files to be copied, each mapped to its variable's name.

    Inside a folder only `.env` files are read, because source code has much that looks like a secret.
    """
    named, variables = [source.checkout / name for name in copies if source.checkout], []
    for path in [*named, *(each for folder in named for each in folder.rglob("*.env*"))]:
        if path.is_file() and (path in named or "env" in path.name.split(".")):
            with path.open(errors="replace") as file:
                variables += assignments(file.read(MAX_SCANNED_BYTES))
    return find_secrets(variables, ())


def last_changes(checkout: Path, copies: list[str]) -> dict[str, int]:
    """Return the latest modification time of each copied file or folder, in nanoseconds.

    Folders are searched, because a folder's own time does not change when a file in it is edited.
    """
    return {
        name: max([path.stat().st_mtime_ns, *(each.lstat().st_mtime_ns for each in path.rglob("*"))])
        for name in copies
        for path in [checkout / name]
    }


def copy_in(workspace: Workspace, name: str) -> None:
    """Copy one file or folder from the checkout into the workspace."""
    assert workspace.source.checkout
    _copy(workspace.source.checkout / name, workspace.path / name, workspace.path)


def _copy(original: Path, copy: Path, top: Path, follow: bool = True) -> None:
    if crosses_symlink(top, copy):
        real = Path(os.path.realpath(copy))
        if not real.is_relative_to(top) or ".git" in real.relative_to(top).parts:
            return  # a tracked symlink already leads there
        copy = real
    copy.parent.mkdir(parents=True, exist_ok=True)
    if original.is_symlink() and not follow:
        if not os.path.lexists(copy):
            copy.symlink_to(original.readlink())
    elif original.is_dir():
        copy.mkdir(exist_ok=True)
        for each in original.iterdir():
            _copy(each, copy / each.name, top, follow=False)
    elif original.is_file():
        shutil.copy2(original, copy)
