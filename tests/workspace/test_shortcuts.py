"""The ways in which git is asked about a part of a repository give the answers that the whole would."""

import os
import random

import pytest

from roundtable.core.errors import GitError
from roundtable.workspace import git as git_module
from roundtable.workspace.filters import attributes_of
from roundtable.workspace.git import FILE, SUBMODULE, SYMLINK, Entry, Git, pathspecs
from roundtable.workspace.submodules import pinned
from roundtable.workspace.tree_objects import folders_holding
from roundtable.workspace.untracked import Untracked

# Their order differs between files and folders, and some mean something in a pathspec.
NAMES = ("a", "a.b", "a0", "*", ":x", "é\n", os.fsdecode(b"\xff"))


def some_path(rng, names=NAMES):
    return "/".join(rng.choices(names, k=rng.randint(1, 3)))


def some_changes(rng, git, tree):
    blobs = git.write_blobs([b"one", b"three"])
    entries = [None, Entry(SUBMODULE, "1" * len(tree)), Entry(SYMLINK, blobs[0])]
    entries += [Entry(mode, blob) for mode in (FILE, "100755") for blob in blobs]
    changes = {some_path(rng): rng.choice(entries) for _ in range(rng.choice([0, 1, 6, 150]))}
    folders = folders_holding(path for path in changes if changes[path])
    changes = {path: entry for path, entry in changes.items() if not (entry and f"{path}/" in folders)}
    changes |= {path: None for path in git.entries(tree) if rng.random() < 0.2}
    return changes | dict.fromkeys(rng.choice([[], [".git/config", "a/../b"]]), entries[-1])


def through_the_index(git, tree, changes):
    with git.scratch_index(tree) as index:
        index.stage({path: Entry("0", "0" * len(tree)) for path, entry in changes.items() if not entry})
        index.stage({path: entry for path, entry in changes.items() if entry})
        return index.text("write-tree")


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_trees_are_built_and_listed_as_git_does_from_a_whole_index(project, monkeypatch, object_format):
    monkeypatch.setattr(git_module, "_MIN_REMEMBERED_FILES", 0)
    project.git("init", "-q", f"--object-format={object_format}", str(folder := project.root / "other"))
    git, rng = Git(folder, project.env), random.Random(object_format)
    tree = git.text("mktree")
    for _ in range(25):
        changes = some_changes(rng, git, tree)
        expected, tree = through_the_index(git, tree, changes), git.tree_with(tree, changes)
        assert tree == expected
        whole = git._list(tree)
        assert git.entries(tree) == whole
        assert pinned(git, tree).keys() == {path for path, each in whole.items() if each.mode == SUBMODULE}


def test_a_tree_is_not_built_on_a_missing_object(project):
    git = Git(project.repo, project.env)
    with pytest.raises(GitError):
        git.tree_with(git.commit_id("HEAD"), {"new": Entry(FILE, "1" * 40)})


def test_a_listing_outlives_the_commit_that_was_listed_before(project, monkeypatch):
    monkeypatch.setattr(git_module, "_MIN_REMEMBERED_FILES", 0)
    git = Git(project.repo, project.env)
    head = git.commit_id("HEAD")
    assert list(git.entries(git.tree_with(head, {"calc.py": None}))) == ["test_calc.py"]
    project.git("prune", "--expire=now")
    assert list(git.entries(head)) == ["calc.py", "test_calc.py"]


def test_a_commit_gives_a_path_the_attributes_of_every_folder_above_it(project):
    project.commit({".gitattributes": "[attr]mine ident\n*.x eol=crlf\n", "a/b/.gitattributes": "*.x mine\n"})
    git, paths = Git(project.repo, project.env), ["a/b/c/new.x", "a/new.x", "a/b/new.y"]
    found = attributes_of(git, paths, git.commit_id("HEAD"))
    assert found == attributes_of(git, paths)
    assert [(each.eol, each.ident) for each in found.values()] == [("crlf", "set"), ("crlf", ""), ("", "")]


@pytest.mark.parametrize("seed", range(12))
def test_one_walk_finds_what_a_walk_for_each_kind_of_untracked_file_would(project, seed):
    git, rng, names = Git(project.repo, project.env), random.Random(seed), ("a", "*", "out", "b.log")

    def scatter(count):
        for path in (project.repo / some_path(rng, names) for _ in range(count)):
            if not path.exists() and not any(above.is_file() for above in path.parents):
                path.parent.mkdir(parents=True, exist_ok=True)
                rng.choice([path.touch, path.touch, path.mkdir])()

    scatter(5)
    project.commit({"tracked": ""})
    project.commit({".gitignore": "out/\n*.log\n"})
    scatter(seed)
    untracked, others = Untracked.find(git), ("ls-files", "--others", "--exclude-standard", "--directory")
    assert untracked.ignored() == git.records(*others, "--ignored")
    assert untracked.not_ignored() == git.records(*others)
    assert untracked.not_ignored() or not git.run("clean", "-nd")


@pytest.mark.parametrize("variable", ["LITERAL", "GLOB", "NOGLOB", "ICASE"])
def test_a_folder_keeps_its_other_files_however_the_user_has_git_read_paths(project, variable):
    project.commit({"a/old": ""})
    git = Git(project.repo, project.env | {f"GIT_{variable}_PATHSPECS": "1"})
    tree = git.tree_with(git.commit_id("HEAD"), {"a/new": Entry(FILE, git.write_blobs([b""])[0])})
    assert list(git.entries(tree)) == ["a/new", "a/old", "calc.py", "test_calc.py"]


def test_no_path_is_asked_for_in_a_spelling_that_git_on_macos_would_change():
    assert pathspecs(["\u00e9/"]) == [":(literal)\u00e9/"]
    assert pathspecs(["a/", "e\u0301/"]) == []


def test_a_tree_is_built_beside_an_entry_that_fsck_warns_of(project):
    (project.repo / ".gitignore").symlink_to("elsewhere")
    project.commit({})
    git = Git(project.repo, project.env)
    tree = git.tree_with(git.commit_id("HEAD"), {"calc.py": None})
    assert list(git.entries(tree)) == [".gitignore", "test_calc.py"]
