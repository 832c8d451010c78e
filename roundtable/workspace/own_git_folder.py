"""The git folder in which Roundtable keeps its own HEAD and index for a workspace.

It is laid out like a linked worktree's, so it uses the repository's objects and settings. But it is outside
that repository, which has no record of it, and no job is given it.
"""

import contextlib
import os
import shutil
from pathlib import Path

from roundtable.core.folders import remove_tree
from roundtable_supervisor.locks import locked


def create(folder: Path, repository: Path, workspace: Path, head: str) -> None:
    (folder / "reftable").mkdir(parents=True, exist_ok=True)  # git needs it if the repository uses reftable
    (folder / "HEAD").write_text(f"{head}\n")
    point_at(folder, repository)
    (folder / "gitdir").write_bytes(bytes(workspace / ".git") + b"\n")  # last, as it marks the folder whole


def point_at(folder: Path, repository: Path) -> None:
    (folder / "commondir").write_bytes(bytes(repository) + b"\n")


def belongs_to(folder: Path, workspace: Path) -> bool:
    """Return whether `folder` was made for a workspace at this path. It was not, if the project has moved."""
    with contextlib.suppress(OSError):
        named = os.fsdecode((folder / "gitdir").read_bytes().rstrip(b"\n"))
        return Path(os.path.normpath(folder / named)) == workspace / ".git"
    return False


def registration(repository: Path, workspace: Path) -> Path | None:
    """Return the repository's record of a workspace that an earlier release made as a linked worktree."""
    return next((each for each in repository.glob("worktrees/*") if belongs_to(each, workspace)), None)


def take_over(folder: Path, repository: Path, workspace: Path) -> None:
    """Turn an earlier release's linked worktree into a workspace with a folder of its own."""
    if record := registration(repository, workspace):
        create(folder, repository, workspace, (record / "HEAD").read_text().strip())
        if (record / "index").exists():
            shutil.copy2(record / "index", folder)
        unregister(repository, workspace)


def unregister(repository: Path, workspace: Path) -> None:
    """Delete an earlier release's record. `git worktree prune` could also prune the user's worktrees."""
    if record := registration(repository, workspace):
        with locked(repository):
            remove_tree(record)
            with contextlib.suppress(OSError):  # it is not empty
                record.parent.rmdir()
