"""The run's branch: the starting commit, and on it one commit that holds only the engineer's change."""

import re

from pydantic import BaseModel

from roundtable.core.errors import GitError
from roundtable.core.text import plural
from roundtable.workspace.git import Entry, Git, display_path

PREFIX = "roundtable"


class ChangedFile(BaseModel):
    path: str
    status: str  # added, changed or deleted
    added: int | None  # lines; None for a binary file
    removed: int | None


def ref_name(run_id: str) -> str:
    """Without what git forbids, of all that an id may hold."""
    return re.sub(r"[.][.]+|:|[.]$", "-", run_id)


def copy_changes(git: Git, since: str, until: str, onto: str, message: str) -> str:
    """A commit on `onto` with the files that differ between two others. So what set-up changed stays out."""
    return git.commit(git.tree_with(onto, differences(git, since, until)), onto, message)


def differences(git: Git, since: str, until: str) -> dict[str, Entry | None]:
    """Each path that differs, as the later commit has it."""
    records = git.records("diff-tree", "-r", "--no-renames", since, until)
    changes = {}
    for details, path in zip(records[::2], records[1::2], strict=True):
        _, mode, _, object_id, status = details.split()
        changes[path] = None if status == "D" else Entry(mode, object_id)
    return changes


def changed_files(git: Git, base: str, commit: str) -> list[ChangedFile]:
    statuses = git.records("diff-tree", "-r", "--no-renames", "--name-status", base, commit)[::2]
    counts = git.records("diff-tree", "-r", "--no-renames", "--numstat", base, commit)
    files = []
    for status, record in zip(statuses, counts, strict=True):
        added, removed, path = record.split("\t", 2)
        files.append(
            ChangedFile(
                path=display_path(path),
                status={"A": "added", "D": "deleted"}.get(status, "changed"),
                added=int(added) if added.isdigit() else None,
                removed=int(removed) if removed.isdigit() else None,
            )
        )
    return files


def diff(git: Git, base: str, commit: str) -> str:
    return git.run("diff-tree", "-p", "-M", base, commit).decode(errors="replace")


def publish(git: Git, branch: str, commit: str, ours: list[str]) -> None:
    """Point the branch at `commit`, unless that would take it from under the user."""
    tip = git.commit_id(f"refs/heads/{branch}")
    if tip == commit:
        return
    checked_out = (
        f"branch refs/heads/{branch}" in git.text("worktree", "list", "--porcelain", ok=(0, 128)).splitlines()
    )
    if tip and (tip not in ours or checked_out):
        why = "is checked out" if checked_out else "has been changed by someone else"
        raise GitError(f"the branch {branch} {why}, so it was left alone. The new work is commit {commit}")
    git.run("update-ref", f"refs/heads/{branch}", commit, tip or "")


def diffstat(files: list[ChangedFile]) -> str:
    added, removed = sum(file.added or 0 for file in files), sum(file.removed or 0 for file in files)
    deleted = sum(file.status == "deleted" for file in files)
    return f"{plural(len(files), 'file')}{f' ({deleted} deleted)' if deleted else ''}, +{added} -{removed}"
