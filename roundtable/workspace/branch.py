"""The branch that a run delivers: the starting commit, plus commits with only the engineer's changes."""

import re
from collections.abc import Collection

from pydantic import BaseModel

from roundtable.core.errors import GitError
from roundtable.core.text import plural
from roundtable.workspace.branch_use import use_of
from roundtable.workspace.contents import readable_trees
from roundtable.workspace.git import Entry, Git, display_path

PREFIX = "roundtable"


class ChangedFile(BaseModel):
    """One file that a commit changes, with its counts of added and removed lines."""

    path: str
    status: str  # added, changed or deleted
    added: int | None  # lines; None for a binary file
    removed: int | None


def ref_name(run_id: str) -> str:
    """Turn a run id into a valid part of a ref name, by replacing the characters that git forbids."""
    return re.sub(r"[.][.]+|:|[.]$", "-", run_id)


def current_branch(git: Git) -> str | None:
    """Return the branch that is checked out, or None if HEAD is detached."""
    ref = git.text("symbolic-ref", "-q", "HEAD", ok=(0, 1, 128))
    return display_path(ref.removeprefix("refs/heads/")) or None


def copy_changes(git: Git, since: str, until: str, onto: str, message: str) -> str:
    """Commit, on top of `onto`, the files that differ between `since` and `until`. Return the commit.

    This is how the changes made by the set-up command are left out of a delivered commit.
    """
    return git.commit(git.tree_with(onto, differences(git, since, until)), onto, message)


def with_files_of(git: Git, commit: str, other: str, paths: Collection[str]) -> str:
    """Return a commit like `commit`, with the `paths` of some `ChangedFile`s as they are in `other`."""
    if not (paths and git.commit_id(other)):  # git may have collected it, after a rebase
        return commit
    changes = {
        path: it for path, it in differences(git, commit, other).items() if display_path(path) in paths
    }
    return git.commit(git.tree_with(commit, changes), commit, "Without the run's work")


def differences(git: Git, since: str, until: str) -> dict[str, Entry | None]:
    """Map each path that differs between two commits to its entry in `until`, or to None if deleted."""
    records = git.records("diff-tree", "-r", "--no-renames", since, until)
    changes = {}
    for details, path in zip(records[::2], records[1::2], strict=True):
        _, mode, _, object_id, status = details.split()
        changes[path] = None if status == "D" else Entry(mode, object_id)
    return changes


def changed_files(git: Git, base: str, commit: str) -> list[ChangedFile]:
    """Return the files that differ between two commits, with line counts."""
    with readable_trees(git, base, commit) as (readable, *trees):
        return changed_blobs(readable, *trees)


def changed_blobs(git: Git, *trees: str) -> list[ChangedFile]:
    """Return the files that differ between two trees, with line counts of their blobs. No filter is run."""
    statuses = git.records("diff-tree", "-r", "--no-renames", "--name-status", *trees)[::2]
    counts = git.records("diff-tree", "-r", "--no-renames", "--numstat", *trees)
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
    """Return the unified diff between two commits, of their files' contents."""
    with readable_trees(git, base, commit) as (readable, *trees):
        return readable.run("diff-tree", "-p", "-M", *trees).decode(errors="replace")


def publish(git: Git, branch: str, commit: str, ours: list[str]) -> None:
    """Create the branch at `commit`, or move it there, unless it already has that commit.

    Raises `GitError` if the user is working on it, or if that would drop a tip that is not in `ours`.
    """
    tip = git.commit_id(f"refs/heads/{branch}")
    if tip == commit or (tip and tip not in ours and git.is_ancestor(commit, tip)):
        return
    if tip and not (tip in ours or git.is_ancestor(tip, commit)):
        why = "has been changed by someone else, so it was left alone"
        raise GitError(f"the branch {branch} {why}. The new work is commit {commit}")
    if tip and (use := use_of(git, branch)):
        raise GitError(use.cause, fix=f"{use.fix}. The new work is commit {commit}", code=use.code)
    try:
        git.run("update-ref", f"refs/heads/{branch}", commit, tip or "")
    except GitError:
        if git.commit_id(f"refs/heads/{branch}") == tip:
            raise
        publish(git, branch, commit, ours)  # the user has just moved or deleted it, so decide again


def diffstat(files: list[ChangedFile]) -> str:
    """Summarise changed files in one line: "3 files (1 deleted), +10 -4"."""
    added, removed = sum(file.added or 0 for file in files), sum(file.removed or 0 for file in files)
    deleted = sum(file.status == "deleted" for file in files)
    return f"{plural(len(files), 'file')}{f' ({deleted} deleted)' if deleted else ''}, +{added} -{removed}"
