"""Finding work that a job left only in its git folder: in a stash, on another branch or in a worktree."""

import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from roundtable.core.errors import GitError
from roundtable.core.folders import remove_tree
from roundtable.workspace.git import Git, display_path
from roundtable.workspace.job_repository import JobRepository
from roundtable.workspace.sanitize import crosses_symlink, remove_special_files

# What could make git run a job's program, or read or write outside the folder.
_UNTRUSTED = ("config", "config.worktree", "commondir", "hooks", "index", "index.lock", "objects/info")
# LFS keeps a job's versions of files in the job's folder, so it must run with that folder and not the user's.
_OWN_LFS = ("-c", "filter.lfs.process=git-lfs filter-process")
_LEFT_A_DETACHED_COMMIT = re.compile(r"^checkout: moving from ([0-9a-f]{40,}) to ", re.MULTILINE)


def recover(job: JobRepository, files: Git, aside: Path) -> list[str]:
    """Bring back the work that is missing from the working files of `files`, and return warnings about it.

    If the files hold no other edit, they get the job's newest stash or commit. Any other such work is moved
    to the folder `aside`. Call this only when the job has ended.
    """
    if not job.is_intact:
        return []
    remove_special_files(job.folder)
    warnings = _move_worktrees(job, files.cwd, aside)
    if not any(path.is_file() and path.parent.name != "info" for path in job.folder.glob("objects/*/*")):
        return warnings
    try:
        restored, left = _restore_newest(job, files)
    except GitError:  # the job has damaged its git folder, which may still hold work
        restored, left = False, True
    if restored:
        warnings.append("the edits had been left in a stash or on another branch, and were taken from there")
    if left:
        place = _move(job.folder, aside, "git")
        replace(job, folder=place, set_up=None).borrow_objects()  # it outlasts the workspace
        warnings.append(
            "a stash or a branch holds edits that are not in the change. "
            f"To see them, run `git --git-dir={shlex.quote(str(place))} log --reflog -p -m`"
        )
    return warnings


def head_commit(job: JobRepository, files: Git) -> bytes | None:
    """Return the contents of the commit at the job's HEAD, or None if it has none."""
    if not job.is_intact:
        return None
    git, _ = _reclaim(job, files)
    return git.run("cat-file", "commit", "HEAD", ok=(0, 128)) or None


def _reclaim(job: JobRepository, files: Git) -> tuple[Git, set[str]]:
    """Replace the job's settings with ours. Return a `Git` for its folder, and the commits that it made."""
    remove_special_files(job.folder)
    for name in _UNTRUSTED:
        remove_tree(job.folder / name)
    (job.folder / "config").write_bytes(job.job_config(on_host=False))
    options = (word for word in files.options if not word.startswith("--git-dir="))
    lfs = _OWN_LFS if (job.folder / "lfs/objects").is_dir() else ()
    git = replace(files, options=(*options, *lfs, f"--git-dir={job.folder}"))
    try:  # while it borrows no objects, it lists only its own
        listed = git.text("cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)")
    finally:
        job.borrow_objects()
    return git, {line.removeprefix("commit ") for line in listed.splitlines() if line.startswith("commit ")}


def _restore_newest(job: JobRepository, files: Git) -> tuple[bool, bool]:
    """Return whether work was put back into the files, and whether any other is missing from them."""
    git, made = _reclaim(job, files)
    if not (head := git.commit_id("HEAD")):
        return False, bool(made)
    stashes = git.text("stash", "list", "--format=%H").split()
    tips = git.text("for-each-ref", "--format=%(objectname)", "refs/heads").split()
    tips += _LEFT_A_DETACHED_COMMIT.findall(git.text("log", "--walk-reflogs", "--format=%gs", "HEAD", "--"))
    own = [commit for commit in dict.fromkeys(stashes + tips) if commit in made]
    missing = [commit for commit in own if not git.is_ancestor(commit, head)]
    if not missing or head in made or _has_edits(git, head):
        return False, bool(missing)
    newest = git.text("rev-list", "--date-order", "-1", *missing, "--")
    try:
        git.run("read-tree", "--reset", "-u", newest)
    except GitError:  # such as a failed filter, after git has already deleted the old file
        git.run("read-tree", "--reset", "-u", head)
        raise
    if newest in stashes and (untracked := git.commit_id(f"{newest}^3")):
        git.run("read-tree", untracked)
        git.run("checkout-index", "--all", "--force")
    return True, not all(git.is_ancestor(commit, newest) for commit in missing)


def _has_edits(git: Git, head: str) -> bool:
    """Return whether a tracked file differs from `head`. New files do not count: `git stash` leaves them."""
    git.run("read-tree", head)
    git.run("update-index", "-q", "--ignore-submodules", "--refresh")
    return bool(git.run("diff-files", "--name-only", "--ignore-submodules"))


def _move_worktrees(job: JobRepository, top: Path, aside: Path) -> list[str]:
    """Move out the worktrees that the job added below `top`, since each would be taken for new files."""
    warnings = []
    for pointer in filter(Path.is_file, job.folder.glob("worktrees/*/gitdir")):
        named = os.fsdecode(pointer.read_bytes().rstrip(b"\n"))
        worktree = Path(os.path.normpath(pointer.parent / named)).parent
        is_inside = top in worktree.parents and not worktree.is_relative_to(top / ".git")
        if is_inside and worktree.is_dir() and not crosses_symlink(top, worktree):
            name = display_path(str(worktree.relative_to(top)))
            warnings.append(f"the worktree {name} was moved to {_move(worktree, aside, 'worktree')}")
    return warnings


def _move(folder: Path, aside: Path, kind: str) -> Path:
    aside.mkdir(exist_ok=True)
    place = aside / f"{kind}-{len(list(aside.iterdir())) + 1}"
    shutil.move(folder, place)
    return place
