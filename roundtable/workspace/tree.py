"""Operations on a worktree's files, for use while its lock is held."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from roundtable.core import spelling
from roundtable.core.errors import FilterError, GitError
from roundtable.core.folders import make_folders_writable, remove_tree
from roundtable.workspace import submodules
from roundtable.workspace.excludes import exact_pattern
from roundtable.workspace.git import SUBMODULE, Entry, Git, display_path, pathspecs
from roundtable.workspace.sanitize import crosses_symlink, remove_unsafe_files
from roundtable.workspace.unstorable import unstorable_files
from roundtable.workspace.untracked import Untracked


@dataclass(frozen=True)
class WorkingTree:
    """A locked worktree that has been reset to `commit`. Get one from `Workspace.at`."""

    git: Git
    commit: str
    folder: Path  # the project's folder, which in a monorepo is below the top
    borrowed: list[str]  # paths that may exist here but are never committed
    modules: Path  # holds the submodules' git folders
    sandboxed_marker: Path  # exists once a sandboxed job has been allowed to write here
    kept: Untracked | None = None  # what the reset left besides the commit's files, if none were added since

    def sanitize(self) -> None:
        """Make the files safe for our own git commands, after a job may have written here."""
        if is_sandboxed := self.sandboxed_marker.exists():
            remove_unsafe_files(self.git.cwd, no_repository_in=(self.folder, *self.folder.parents))
        if is_sandboxed or self.modules.exists():
            submodules.repair(self.git, self.commit, self.modules)

    def reset(self) -> Self:
        """Reset the files to the commit. Ignored files stay, because the set-up command made them."""
        self.sanitize()
        try:
            return replace(self, kept=self._reset())
        except GitError:
            make_folders_writable(self.git.cwd)
            return replace(self, kept=self._reset())

    def make_folder(self) -> None:
        """Make the project's folder, which the commit may lack."""
        if crosses_symlink(self.git.cwd, self.folder):
            raise GitError(f"the project's folder, {self.folder.name}, has been replaced with a symlink")
        self.folder.mkdir(parents=True, exist_ok=True)

    def snapshot(self, message: str) -> str:
        """Commit the files as they are on top of `commit`, ignoring whatever an agent staged or committed.

        A file that git cannot store through its filter is left out, and so are changes to `namesakes`.
        """
        return self.snapshot_and_refusals(message)[0]

    def snapshot_and_refusals(self, message: str) -> tuple[str, dict[str, FilterError]]:
        """Return the commit of `snapshot`, and the reason for each changed file that it leaves out."""
        self.sanitize()
        if self.git.run(
            "diff-index", "--cached", "--name-only", "--ignore-submodules=none", self.commit, "--"
        ):
            self._detach("--mixed")
        pins = {path: Entry(SUBMODULE, pin) for path, pin in submodules.pinned(self.git, self.commit).items()}
        if pins and not self.modules.exists():  # they were added after the workspace was made
            submodules.repair(self.git, self.commit, self.modules)
        # Scaffolders and `git clone` leave nested repositories, whose files git would not add.
        new = new_files(self.git)
        while nested := [path for path in new if path.endswith("/")]:
            for path in nested:
                remove_tree(self.git.cwd / path / ".git")
            new = new_files(self.git)
        if not (changed := new + edited_files(self.git)):
            return self.commit, {}
        unstorable = unstorable_files(self.git, changed, self.commit)
        tree = add_everything(self.git, self.commit, self.borrowed, unstorable)
        if namesakes := [path for group in self.namesakes() for path in group]:
            entries = self.git.entries(self.commit, namesakes)
            tree = self.git.tree_with(tree, {path: entries[path] for path in namesakes})
        # Keep each submodule at its pinned commit, since a new commit would exist only in this workspace.
        moved = {path: pins.get(path) for path in submodules.pinned(self.git, tree)}
        commit = self.git.commit(self.git.tree_with(tree, moved) if moved else tree, self.commit, message)
        return commit, {path: error for path, error in unstorable.items() if error}

    def snapshot_without_parent(self, message: str) -> str | None:
        """Commit the files if they have been edited since the last reset, when `commit` no longer exists."""
        if self.sandboxed_marker.exists():
            remove_unsafe_files(self.git.cwd, no_repository_in=())
        self.git.run("update-index", "-q", "--ignore-submodules", "--refresh")
        if not (self.git.run("diff-files", "--name-only", "--ignore-submodules") or new_files(self.git)):
            return None
        self.git.run("read-tree", "--empty")
        tree = add_everything(self.git, None, self.borrowed, unstorable_files(self.git, new_files(self.git)))
        return self.git.commit(tree, None, message)

    def namesakes(self) -> list[list[str]]:
        """Return each group of the commit's files that are one file here, where case is ignored.

        Git sees the others as edited, and could commit them with the contents of the one on disk.
        """
        if not spelling.ignores_case(self.git.cwd):
            return []
        return spelling.namesakes(self.git.records("ls-tree", "-r", "--name-only", self.commit))

    def changed_submodules(self) -> list[str]:
        """Return the paths of the submodules that have been edited or moved to another commit."""
        if self.modules.exists():
            self.sanitize()
        return submodules.changed(self.git, self.commit, self.modules)

    def untracked(self) -> Untracked:
        """Find the files that the index lacks, after a job may have written here."""
        self.sanitize()
        return Untracked.find(self.git)

    def may_have_changed(self, untracked: Untracked) -> bool:
        """Return False if the files are those of the commit, apart from ignored ones. It writes nothing."""
        return bool(
            untracked.not_ignored()
            or self.git.run("diff-index", "--name-only", "--ignore-submodules=dirty", self.commit, "--")
            or submodules.changed(self.git, self.commit, self.modules)
        )

    def undo_changes(self) -> list[str]:
        """Reset the files to the commit, and return the paths that differed from it."""
        paths = self.git.records("diff-tree", "-r", "--name-only", self.commit, self.snapshot("Stray edits"))
        paths += self.changed_submodules()
        self.reset()
        return [display_path(path) for path in paths]

    def _reset(self) -> Untracked:
        self._detach("--hard")
        if (untracked := Untracked.find(self.git)).not_ignored():
            kept = [*self.borrowed, *_virtual_environments(self.git)]
            self.git.run("clean", "-ffdq", *(f"--exclude={exact_pattern(path)}" for path in kept))
            untracked = Untracked.find(self.git)
        if self.modules.exists():
            submodules.restore(self.git, self.commit, self.modules)
            submodules.repair(self.git, self.commit, self.modules)
        self.make_folder()
        return untracked

    def _detach(self, how: str) -> None:
        # Set HEAD first: it may name a commit that is gone or, from an earlier release, a branch.
        self.git.run("update-ref", "--no-deref", "HEAD", self.commit)
        self.git.run("reset", "-q", how, self.commit)


def new_files(git: Git) -> list[str]:
    """Return the files that are neither in the index nor ignored. A nested repository ends with a slash."""
    return git.records("ls-files", "--others", "--exclude-standard")


def edited_files(git: Git) -> list[str]:
    """Return the files of the index that have been written or deleted, even if only to the same content."""
    return git.records("diff-files", "--name-only", "--ignore-submodules=dirty")


def add_everything(git: Git, parent: str | None, borrowed: list[str], but: Iterable[str]) -> str:
    """Stage all files that are neither ignored nor in `but`, and return their tree."""
    what = [".", *(f":(exclude,literal){path}" for path in (*_virtual_environments(git), *but))]
    try:
        from_stdin = ("--pathspec-from-file=-", "--pathspec-file-nul")
        git.run("add", "--all", "--ignore-errors", *from_stdin, stdin=os.fsencode("\0".join(what)))
    except GitError as error:
        # In a checkout, a nested repository with no commit cannot be added; anything else is a real failure.
        errors = [line for line in str(error).splitlines() if "error:" in line or "fatal:" in line]
        if not errors or any("does not have a commit checked out" not in line for line in errors):
            raise
    # Unstage the borrowed paths, which get staged if a `!` line in a .gitignore overrides our excludes.
    places = tuple(f"{place}/" for place in borrowed)
    listed = git.records("ls-files", "--", *pathspecs(borrowed)) if borrowed else []
    if staged := [path for path in listed if f"{path}/".startswith(places)]:
        tracked = git.entries(parent, staged) if parent else {}
        newly_staged = "".join(f"{path}\0" for path in staged if path not in tracked)
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=os.fsencode(newly_staged))
    return git.text("write-tree")


def _virtual_environments(git: Git) -> list[str]:
    """Return the top-level Python virtual environments that git does not ignore.

    Before Python 3.13, a virtual environment has no .gitignore of its own.
    """
    folders = [marker.parent.name for marker in git.cwd.glob("*/pyvenv.cfg")]
    return [folder for folder in folders if not git.run("check-ignore", "--", folder, ok=(0, 1))]
