"""Bundles, patches and the node's cache, between real repositories. None of this needs Ray."""

import os
import random
import socket
import time

import pytest

from roundtable.core.errors import GitError, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.executors.ray import transfer
from roundtable.executors.ray.messages import JobBase, Patch, Payload
from roundtable.executors.ray.repo_cache import KEEP_WORKSPACES_S, RepoCache
from roundtable.workspace.git import Git
from tests.support.filters import SECRET, assert_no_plain_text, use_shell_filter
from tests.support.landing import diff

NOTHING = Redactor({})


def git_of(project, repo=None):
    return Git(project.root, project.env, (f"--git-dir={repo or project.repo}/.git",))


def carry(project, git, commit, workspace="one", **payload):
    base = JobBase(
        project="p",
        workspace=workspace,
        subfolder="",
        borrowed=[],
        object_format=git.object_format,
        commit=commit,
        set_up_at=None,
        copies_stamp="",
    )
    cache = RepoCache(base, project.env)
    bundle = transfer.bundle(git, [commit], cache.tips)
    with cache.checked_out(Payload(bundles=[bundle] if bundle else [], **payload), str, bool):
        cache.workspace.create(commit)
    return cache, bundle


def test_any_change_goes_out_as_a_difference_and_comes_back_the_same(project):
    chance, git = random.Random(10), git_of(project)
    project.commit({"big": chance.randbytes(50_000)})
    project.git("tag", "-am", "first", "v1")
    assert len(carry(project, git, git.commit_id("HEAD"))[1]) > 50_000
    names = ["a", "sp ace", "ü/ß", "-dash", 'q"uote', "tab\there", os.fsdecode(b"lat\xefn")]
    for _ in range(4):
        base = git.commit_id("HEAD")
        for name in chance.sample(names, 3):
            if (project.repo / name).exists() and chance.random() < 0.5:
                (project.repo / name).unlink()
            else:
                project.write({name: bytes(chance.choices(b"a \r\n\0\xff", k=chance.randrange(12)))})
                (project.repo / name).chmod(chance.choice([0o644, 0o755]))
        project.commit({})
        cache, bundle = carry(project, git, commit := git.commit_id("HEAD"))
        assert len(bundle) < 2000
        patch = transfer.patch(cache.workspace.objects, base, commit, NOTHING)
        assert git.tree_id(transfer.commit_patch(git, base, patch, "Back")) == git.tree_id(commit)
    assert carry(project, git, commit)[1] == b""
    assert project.git("describe", cwd=cache.workspace.path).startswith("v1-4-")
    project.git("tag", "v2")
    assert project.git("tag", cwd=carry(project, git, commit)[0].workspace.path) == "v1\nv2\n"


def test_a_shallow_clone_is_transferred_as_far_as_it_goes(project):
    project.commit({"more": "x"})
    project.git("clone", "-q", "--depth=1", f"file://{project.repo}", clone := project.root / "clone")
    git = git_of(project, clone)
    cache, _ = carry(project, git, git.commit_id("HEAD"), shallow=transfer.shallow_commits(git))
    assert project.git("log", "--format=%s", cwd=cache.workspace.path) == "work\n"


def test_a_workspace_is_swept_a_day_after_its_last_job(project):
    git = git_of(project)
    old, recent = (carry(project, git, git.commit_id("HEAD"), name)[0] for name in ("old", "recent"))
    os.utime(old.folder / "used", (0, time.time() - KEEP_WORKSPACES_S - 1))
    carry(project, git, git.commit_id("HEAD"), "new")
    assert (old.folder.exists(), recent.workspace.path.exists()) == (False, True)
    assert "old" not in recent.workspace.objects.text("worktree", "list").replace(str(project.root), "")


def test_a_nodes_plain_text_for_a_filtered_file_is_refused_and_not_stored(project):
    use_shell_filter(project)
    git = git_of(project)
    patch = Patch(text=diff("vault/new.txt", None, SECRET).encode(), tree="")
    with pytest.raises(RoundtableError, match="needs the git filter `hide`, which a Ray node lacks"):
        transfer.commit_patch(git, git.commit_id("HEAD"), patch, "Back")
    assert_no_plain_text(project)


def test_a_patch_is_refused_if_it_adds_a_secret_or_is_not_what_it_claims(project):
    git, redact = git_of(project), Redactor({"hunter2-hunter2": "PASSWORD"})
    first = git.commit_id("HEAD")
    project.commit({"packed": b"\0hunter2-hunter2"})
    with pytest.raises(RoundtableError, match="packed holds the node's secret PASSWORD"):
        transfer.patch(git, first, second := git.commit_id("HEAD"), redact)
    project.commit({"packed": b"\0hunter2-hunter2, as before"})
    patch = transfer.patch(git, second, git.commit_id("HEAD"), redact)
    with pytest.raises(GitError, match="does not give the files"):
        transfer.commit_patch(git, second, Patch(text=patch.text, tree=git.tree_id(first)), "Back")


@pytest.mark.parametrize(
    ("executor", "problem"),
    [
        ({"kind": "ray"}, "write the head's HOST:6379"),
        ({"kind": "ray", "address": "127.0.0.1:PORT"}, "cannot reach a Ray cluster at 127.0.0.1:PORT"),
    ],
)
def test_a_cluster_that_is_not_there_is_named_before_any_call(project, model, executor, problem):
    with socket.socket() as unheard:  # a port of our own, on which nothing listens
        unheard.bind(("127.0.0.1", 0))
        own = str(unheard.getsockname()[1])
        project.config["executor"] = {key: value.replace("PORT", own) for key, value in executor.items()}
        assert problem.replace("PORT", own) in project.run(expect=2).stderr
    assert not model.requests
