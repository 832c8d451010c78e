"""`copy_files`: the ignored files that a workspace borrows from the checkout."""

import shutil
from pathlib import Path

from roundtable.errors import ConfigError
from roundtable.keys import assignments, find_secrets
from roundtable.workspace.source import Source
from roundtable.workspace.workspace import Workspace

MAX_SCANNED_BYTES = 2**16  # of a copied file, for secrets


def files_to_copy(source: Source, pattern: str) -> list[str]:
    """From the top of the checkout."""
    assert source.folder
    if any("**" in part and part != "**" for part in Path(pattern).parts):
        raise ConfigError("`**` must stand alone between slashes")
    exact = source.folder / pattern
    found = [exact] if exact.exists() else sorted(source.folder.glob(pattern))
    if not found:
        raise ConfigError(f"nothing in {source.folder} matches `{pattern}`")
    paths = (path.relative_to(source.folder) for path in found)
    return [source.subfolder + str(path) for path in paths if ".git" not in path.parts]


def secrets_among(source: Source, copies: list[str]) -> dict[str, str]:
    variables = []
    for path in (source.checkout / name for name in copies if source.checkout):
        if path.is_file():
            with path.open(errors="replace") as file:
                variables += assignments(file.read(MAX_SCANNED_BYTES))
    return find_secrets(variables, ())


def copy_in(workspace: Workspace, name: str) -> None:
    assert workspace.source.checkout
    original, copy = workspace.source.checkout / name, workspace.path / name
    if not copy.resolve().is_relative_to(workspace.path):
        return  # a tracked symlink already leads there
    copy.parent.mkdir(parents=True, exist_ok=True)
    if original.is_dir():
        shutil.copytree(original, copy, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(original, copy)
