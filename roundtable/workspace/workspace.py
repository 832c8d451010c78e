"""A run's worktree. Commits are the truth: whoever works in it names one, and finds the files as it has them.

Its HEAD stays detached, so the run's branch is always free for the user to switch to.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from roundtable.errors import GitError
from roundtable.workspace import submodules
from roundtable.workspace.excludes import exact_pattern, ignore_file, is_among, is_cache
from roundtable.workspace.git import SUBMODULE, Entry, Git, shown
from roundtable.workspace.source import Source
from roundtable_supervisor.locks import locked


class Workspace(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    run_id: str
    run_folder: Path  # holds our notes on the worktree, out of any agent's way
    path: Path
    source: Source
    borrowed: list[str] = []  # files that the worktree may hold and no commit may, from its top
    env: dict[str, str] = {}

    @property
    def repository(self) -> Path:
        return self.source.repository or self.run_folder / "repo.git"

    @property
    def folder(self) -> Path:
        return self.path / self.source.subfolder

    @property
    def objects(self) -> Git:
        """For work on commits and refs, which needs no working files and no lock."""
        return Git(self.run_folder, self.env, (f"--git-dir={self.repository}",))

    @property
    def checkout(self) -> Git:
        """The user's files. Only read them, or add them to a scratch index."""
        assert self.source.checkout
        place = () if self.source.repository else (f"--git-dir={self.repository}", "--work-tree=.")
        return Git(self.source.checkout, self.env, (*self._excluding, *place))

    @property
    def _excluding(self) -> tuple[str, str]:
        return "-c", f"core.excludesFile={self.run_folder / 'excludes'}"

    @property
    def _editing_note(self) -> Path:
        return self.run_folder / "editing"

    @property
    def is_ready(self) -> bool:
        return (self.run_folder / "ready").exists() and self.path.exists() and self._git_notes() is not None

    def mark_ready(self) -> None:
        (self.run_folder / "ready").touch()

    def initialise(self) -> None:
        if not self.source.repository:
            Git(self.run_folder, self.env).run("init", "-q", "--bare", "--template=", self.repository)
        config_home = self.env.get("XDG_CONFIG_HOME") or f"{self.env.get('HOME')}/.config"
        setting = self.objects.text("config", "--path", "core.excludesFile", ok=(0, 1))
        users_own = Path(setting or f"{config_home}/git/ignore")
        text = ignore_file(os.fsdecode(users_own.read_bytes()) if users_own.is_file() else "", self.borrowed)
        (self.run_folder / "excludes").write_bytes(os.fsencode(text))

    def create(self, commit: str) -> list[str]:
        """From nothing, whatever an earlier try left. Returns warnings."""
        self.remove()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._holding(self.run_folder) as objects:
            # git reads every worktree's notes as it adds one, and trips over those that are half written.
            with self._holding(self.repository) as alone:
                alone.run("worktree", "add", "-q", "--detach", "--no-checkout", self.path, commit)
            git = self._worktree(objects.hold)
            git.run("reset", "-q", "--hard", commit)
            return submodules.populate(git, commit, self.source.checkout)

    def remove(self) -> None:
        """Only our own worktree is forgotten; `git worktree prune` would judge the user's too."""
        with locked(self.run_folder):
            (self.run_folder / "ready").unlink(missing_ok=True)
            _remove_tree(self.path)
            self._editing_note.unlink(missing_ok=True)
            if self.repository.exists():
                with locked(self.repository):
                    if notes := self._git_notes():
                        _remove_tree(notes)

    @contextlib.contextmanager
    def at(self, commit: str, *, editing: bool = False) -> Iterator["WorkingTree"]:
        """The worktree to ourselves, reset to `commit`. With `editing`, what is written there is precious:
        until `settle`, it is saved before the next reset."""
        with self._holding(self.run_folder) as objects:
            git = self._worktree(objects.hold)
            self._save_edits(git)
            tree = WorkingTree(self, git, commit)
            tree.reset()
            if editing:
                self._editing_note.write_text(commit)
            yield tree

    def settle(self) -> None:
        """The last edits are in a commit that the journal knows."""
        self._editing_note.unlink(missing_ok=True)

    def rescue(self, *, any_edits: bool = False) -> list[str]:
        """Save an engineer's unfinished edits, or anyone's. Returns the refs of all that were ever saved."""
        if self.path.exists() and (any_edits or self._editing_note.exists()) and self._git_notes():
            with self._holding(self.run_folder) as objects:
                git = self._worktree(objects.hold)
                self._save_edits(git, since=git.commit_id("HEAD") if any_edits else None)
        return self._saved_edits() if (self.repository / "HEAD").exists() else []

    def _saved_edits(self) -> list[str]:
        return self.objects.text(
            "for-each-ref", "--format=%(refname)", f"refs/roundtable/{self.run_id}"
        ).split()

    def _save_edits(self, git: Git, since: str | None = None) -> None:
        with contextlib.suppress(FileNotFoundError):
            since = self._editing_note.read_text() or since
        if since and (edits := WorkingTree(self, git, since).snapshot("Unfinished edits")) != since:
            git.run(
                "update-ref", f"refs/roundtable/{self.run_id}/recovered-{len(self._saved_edits()) + 1}", edits
            )
        self.settle()

    @contextlib.contextmanager
    def _holding(self, place: Path) -> Iterator[Git]:
        with locked(place) as lock:
            yield replace(self.objects, hold=(lock,))

    def _git_notes(self) -> Path | None:
        """Found from the repository's side, since an agent may have deleted the worktree's `.git`."""
        for pointer in self.repository.glob("worktrees/*/gitdir"):
            with contextlib.suppress(OSError):
                target = pointer.parent / os.fsdecode(pointer.read_bytes().rstrip(b"\n"))
                if Path(os.path.normpath(target)) == self.path / ".git":
                    return pointer.parent
        return None

    def _worktree(self, hold: tuple[int, ...]) -> Git:
        """Under the lock, mend what a killed git or a careless agent can break."""
        if not (notes := self._git_notes()):
            raise GitError(f"git no longer knows the workspace {self.path}; resume the run to rebuild it")
        for stale in notes.glob("*.lock"):
            stale.unlink()
        self.path.mkdir(exist_ok=True)
        _remove_tree(self.path / ".git")
        (self.path / ".git").write_bytes(os.fsencode(f"gitdir: {notes}\n"))
        return Git(self.path, self.env, (*self._excluding, f"--git-dir={notes}", "--work-tree=."), hold)


@dataclass(frozen=True)
class WorkingTree:
    workspace: Workspace
    git: Git
    commit: str

    @property
    def folder(self) -> Path:
        return self.workspace.folder

    def reset(self) -> None:
        """Ignored files stay: they are what set-up made."""
        self._detach("--hard")
        kept = [*self.workspace.borrowed, *_virtual_environments(self.git)]
        self.git.run("clean", "-ffdq", *(f"--exclude={exact_pattern(path)}" for path in kept))
        submodules.restore(self.git, self.commit)
        self.folder.mkdir(parents=True, exist_ok=True)

    def snapshot(self, message: str) -> str:
        """A commit of the files as they are, whatever was staged or committed meanwhile."""
        self._detach("--mixed")
        tree = add_everything(self.git, self.commit, self.workspace.borrowed)
        # A submodule's new commit would exist only in this workspace.
        pins = {path: Entry(SUBMODULE, pin) for path, pin in submodules.pinned(self.git, self.commit).items()}
        moved = {path: pins.get(path) for path in submodules.pinned(self.git, tree)}
        return self.git.commit(self.git.tree_with(tree, moved) if moved else tree, self.commit, message)

    def changed_submodules(self) -> list[str]:
        return submodules.changed(self.git, self.commit)

    def ignored(self) -> set[str]:
        return set(self.git.records("ls-files", "--others", "--ignored", "--exclude-standard", "--directory"))

    def undo_changes(self, ignored_before: set[str]) -> list[str]:
        """Put back whatever differs from the commit, remove ignored files that are new, and name it all."""
        now = self.snapshot("Stray edits")
        paths = (
            self.git.records("diff-tree", "-r", "--name-only", self.commit, now) + self.changed_submodules()
        )
        self.reset()
        for path in sorted(self.ignored() - ignored_before):
            if not any(old.startswith(path) for old in ignored_before):
                _remove_tree(self.git.cwd / path)
                paths += [] if is_cache(path) else [path]
        return [shown(path) for path in paths]

    def _detach(self, how: str) -> None:
        # First, or `reset` would move any branch that an agent had switched to.
        self.git.run("update-ref", "--no-deref", "HEAD", self.commit)
        self.git.run("reset", "-q", how, self.commit)


def add_everything(git: Git, parent: str | None, borrowed: list[str]) -> str:
    """Stage all files that are not ignored, and return their tree."""
    environments = [f":(exclude,literal){path}" for path in _virtual_environments(git)]
    try:
        git.run("add", "--all", "--ignore-errors", "--", ".", *environments)
    except GitError as error:
        # A nested repository with no commit cannot be added; anything else is a real failure.
        errors = [line for line in str(error).splitlines() if "error:" in line or "fatal:" in line]
        if not errors or any("does not have a commit checked out" not in line for line in errors):
            raise
    if borrowed:  # a `!` line in a .gitignore outranks our excludes
        tracked = git.entries(parent) if parent else {}
        strays = [
            path for path in git.records("ls-files") if is_among(path, borrowed) and path not in tracked
        ]
        git.run(
            "update-index", "--force-remove", "-z", "--stdin", stdin=os.fsencode("\0".join([*strays, ""]))
        )
    return git.text("write-tree")


def _virtual_environments(git: Git) -> list[str]:
    """Those that git does not ignore by itself: before Python 3.13, they bring no .gitignore."""
    folders = [str(marker.parent.relative_to(git.cwd)) for marker in git.cwd.glob("*/pyvenv.cfg")]
    return [folder for folder in folders if not git.run("check-ignore", "--", folder, ok=(0, 1))]


def _remove_tree(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        for folder, _, _ in os.walk(path):
            Path(folder).chmod(0o700)  # some package managers leave read-only folders
        shutil.rmtree(path)
