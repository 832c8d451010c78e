"""A branch is not moved while a worktree uses it, and a locked ref is reported with its lock file."""

import os
import subprocess

import pytest

from roundtable.core.errors import GitError
from roundtable.core.folders import remove_tree
from roundtable.workspace.branch import publish
from roundtable.workspace.branch_use import require_movable
from roundtable.workspace.git import Git

BRANCH = "roundtable/r"


@pytest.fixture
def git(project):
    project.git("switch", "-qc", BRANCH)
    for number in "123":
        project.commit({"calc.py": number})
    project.git("switch", "-q", "main")
    project.commit({"calc.py": "a conflict"})
    return Git(project.root, project.env, (f"--git-dir={project.repo}/.git",)).with_identity()


def on_top(git):
    return git.commit(git.tree_id("main"), git.commit_id(BRANCH), "More")


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize(
    ("command", "state", "ending"),
    [
        ("status", "is checked out", "status"),
        ("rebase --merge main", "is being rebased", "rebase --abort"),
        ("rebase --apply main", "is being rebased", "rebase --abort"),
        ("bisect start HEAD HEAD~3", "is being bisected", "bisect reset"),
    ],
)
def test_a_branch_in_use_is_left_alone_until_it_is_free(project, git, is_linked, command, state, ending):
    place, tip, commit = project.repo, git.commit_id(BRANCH), on_top(git)
    if is_linked:
        project.git("worktree", "add", "-q", "--detach", place := project.root / "a look")
    project.git("switch", "-q", BRANCH, cwd=place)
    subprocess.run(["git", *command.split()], cwd=place, env=git.env, capture_output=True)
    with pytest.raises(GitError, match=f"{state} in {place};") as raised:
        publish(git, BRANCH, commit, ours=[tip])
    assert (raised.value.code, git.commit_id(BRANCH)) == ("branch_busy", tip)
    require_movable(git, "roundtable/other")

    project.git(*ending.split(), cwd=place)
    project.git("switch", "-q", "--detach", cwd=place)
    publish(git, BRANCH, commit, ours=[tip])
    assert git.commit_id(BRANCH) == commit


def test_a_deleted_worktree_that_holds_the_branch_is_to_be_pruned(project, git):
    project.git("worktree", "add", "-q", project.root / "look", BRANCH)
    remove_tree(project.root / "look")
    with pytest.raises(GitError, match="git worktree prune"):
        require_movable(git, BRANCH)


@pytest.mark.parametrize(
    ("locked", "change"),
    [
        (f"refs/heads/{BRANCH}", f"update refs/heads/{BRANCH} main"),
        ("packed-refs", f"delete refs/heads/{BRANCH}"),
    ],
)
def test_a_lock_that_stops_git_is_named(project, git, locked, change):
    (lock := project.repo / f".git/{locked}.lock").touch()
    with pytest.raises(GitError, match=f"rm {lock}") as raised:
        git.run("update-ref", "--stdin", stdin=f"{change}\n".encode())
    assert raised.value.code == "branch_busy"


def test_only_an_old_lock_is_reported_in_advance(project, git):
    (lock := project.repo / f".git/refs/heads/{BRANCH}.lock").touch()
    require_movable(git, BRANCH)
    os.utime(lock, (0, 0))
    with pytest.raises(GitError, match="is locked"):
        require_movable(git, BRANCH)


def test_another_failure_of_git_is_no_outage(git):
    with pytest.raises(GitError) as raised:
        git.run("update-ref", "refs/heads/new", "no-such-commit")
    assert raised.value.code == "git"
