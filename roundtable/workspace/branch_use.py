"""Finding out whether a branch can be moved now: nobody is working on it, and it is not locked."""

import contextlib
import os
import shlex
from pathlib import Path

from roundtable.core.errors import GitError
from roundtable.workspace.git import Git
from roundtable.workspace.ref_locks import lock_problem

STALE_LOCK_S = 2.0
_REBASING = "is being rebased", "finish that or run `git rebase --abort`, and switch to another branch"
# The files in a worktree's git folder that name a branch while HEAD is detached from it.
_OPERATIONS = {
    "rebase-merge/head-name": _REBASING,
    "rebase-merge/update-refs": _REBASING,
    "rebase-apply/head-name": _REBASING,
    "BISECT_START": ("is being bisected", "run `git bisect reset`, and switch to another branch"),
}


def require_movable(git: Git, branch: str) -> None:
    """Raise a `GitError` with the code `branch_busy` if the branch is in use, or has a stale lock."""
    refs = [f"refs/heads/{branch}", f"refs/{branch}/landed"]
    if problem := lock_problem(git.common_dir, refs, min_age_s=STALE_LOCK_S) or use_of(git, branch):
        raise problem


def use_of(git: Git, branch: str) -> GitError | None:
    """Return the error for a branch that some worktree has checked out, is rebasing or is bisecting."""

    def busy(state: str, place: Path, fix: str) -> GitError:
        return GitError(f"the branch {branch} {state} in {place}", fix=fix, code="branch_busy")

    places = []
    for line in git.text("worktree", "list", "--porcelain", ok=(0, 128)).splitlines():
        if line.startswith("worktree "):
            places.append(Path(line.removeprefix("worktree ")))
        elif line == f"branch refs/heads/{branch}":
            switch = (
                f"switch to another branch, or run `git -C {shlex.quote(str(places[-1]))} switch --detach`"
            )
            prune = "that folder is gone, so run `git worktree prune`"
            return busy("is checked out", places[-1], switch if places[-1].exists() else prune)
    main = git.common_dir
    for git_dir in (main, *main.glob("worktrees/*")):
        for name, (state, fix) in _OPERATIONS.items():
            if {branch, f"refs/heads/{branch}"} & set(_lines(git_dir / name)):
                linked = [(git_dir / each).parent for each in _lines(git_dir / "gitdir")]
                return busy(state, [*linked, *places, main][0], fix)
    return None


def _lines(file: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return os.fsdecode(file.read_bytes()).splitlines()
    return []
