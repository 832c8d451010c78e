"""A run's worktree. Commits are the truth: whoever works in it names one, and finds the files as it has them.

Its HEAD stays detached, so the run's branch is always free for the user to switch to.
"""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from roundtable.core.errors import GitError
from roundtable.core.files import write_atomically
from roundtable.sandbox.config import Access
from roundtable.workspace import ignored, shadow_git, submodules
from roundtable.workspace.excludes import ignore_file
from roundtable.workspace.git import Git, config_file
from roundtable.workspace.sanitize import remove_tree
from roundtable.workspace.source import Source
from roundtable.workspace.tree import WorkingTree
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
        return Git(self.run_folder, self.env, (*self._filtering, f"--git-dir={self.repository}"))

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
    def _filtering(self) -> tuple[str, str]:
        return "-c", f"include.path={self.run_folder / 'filters'}"

    @property
    def _modules(self) -> Path:
        return self.run_folder / "modules"

    @property
    def _sandboxed_note(self) -> Path:
        return self.run_folder / "sandboxed"

    @property
    def _editing_note(self) -> Path:
        return self.run_folder / "editing"

    @property
    def _watch_note(self) -> Path:
        return self.run_folder / "watched"

    @property
    def is_ready(self) -> bool:
        return (self.run_folder / "ready").exists() and self.path.exists() and self._git_notes() is not None

    def mark_ready(self, ready: bool) -> None:
        if ready:
            (self.run_folder / "ready").touch()
        else:
            (self.run_folder / "ready").unlink(missing_ok=True)

    def mark_set_up(self, base: str) -> None:
        write_atomically({self.run_folder / "ready": base})

    @property
    def set_up_at(self) -> str | None:
        """The commit that it was set up from, if it is ready and was set up."""
        return (self.is_ready and (self.run_folder / "ready").read_text()) or None

    def initialise(self) -> None:
        if not self.source.repository:
            Git(self.run_folder, self.env).run("init", "-q", "--bare", "--template=", self.repository)
        config_home = self.env.get("XDG_CONFIG_HOME") or f"{self.env.get('HOME')}/.config"
        setting = self.objects.text("config", "--path", "core.excludesFile", ok=(0, 1))
        users_own = Path(setting or f"{config_home}/git/ignore")
        text = ignore_file(os.fsdecode(users_own.read_bytes()) if users_own.is_file() else "", self.borrowed)
        for name, content in (("excludes", os.fsencode(text)), ("filters", config_file(self._filters()))):
            draft = self.run_folder / f"{name}.tmp"  # git may be reading it
            draft.write_bytes(content)
            draft.replace(self.run_folder / name)

    def _filters(self) -> dict[str, str]:
        """The user's, made to run in the checkout. In the worktree, a filter such as `./clean.sh` or
        `python -m tidy` would run whatever a job had put there."""
        git = Git(self.run_folder, self.env, (f"--git-dir={self.repository}",))
        move = f"cd {shlex.quote(str(self.source.checkout or self.run_folder))} || exit; "
        return {
            key: (move if key.endswith(".process") else move.replace("%", "%%")) + command
            for key, command in git.settings(r"^filter\..*\.(clean|smudge|process)$").items()
            if command and not re.match(r"git[- ]lfs ", command)  # it looks at the working file too
        }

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
            return submodules.populate(git, commit, self.source.checkout, self._modules)

    def remove(self) -> None:
        """Only our own worktree is forgotten; `git worktree prune` would judge the user's too."""
        with self._holding(self.run_folder) as objects:
            if self.is_ready:
                self._save_edits(self._worktree(objects.hold))
            self.mark_ready(False)
            self._editing_note.unlink(missing_ok=True)
            self._watch_note.unlink(missing_ok=True)
            for ours in (self.path, self._modules, self.run_folder / "stand-in.git", self._sandboxed_note):
                remove_tree(ours)
            if self.repository.exists():
                with locked(self.repository):
                    if notes := self._git_notes():
                        remove_tree(notes)

    @contextlib.contextmanager
    def at(self, commit: str, *, editing: bool = False) -> Iterator[WorkingTree]:
        """The worktree to ourselves, reset to `commit`. With `editing`, whatever is written there from now
        on is precious: it is saved before the next reset or removal."""
        with self._holding(self.run_folder) as objects:
            git = self._worktree(objects.hold)
            self._save_edits(git)
            tree = self._tree(git, commit)
            self.end_watch(tree)  # of a seat that was killed
            tree.reset()
            if editing:
                self._editing_note.write_text(commit)
            yield tree

    def access(self, writable: bool) -> Access:
        """What a sandboxed job needs of this workspace. Call it under `at`, anew for each job."""
        notes, private = self._known_notes(), self.run_folder / "stand-in.git"
        remove_tree(private)
        git = Git(self.run_folder, self.env, (f"--git-dir={notes}",))
        shadow_git.build(private, git, notes, self.repository, self.run_folder / "excludes")
        if writable:
            self._sandboxed_note.touch()
        stores = (self.repository / "objects", *self._modules.glob("*/objects"))
        borrowed = [each for store in stores for each in shadow_git.object_stores(store)]
        return Access(
            writable=(self.path,) if writable else (),
            readable=(self.path / ".git" if writable else self.path, self._modules, *borrowed),
            stand_ins=((private, notes),),
            private=(self.repository, *filter(None, [self.source.checkout])),
        )

    def commit_edits(self, tree: WorkingTree) -> str:
        """Commit what was written under `editing`, after which it needs no saving."""
        commit = self.keep(tree.snapshot("Engineer's edits"))
        self._editing_note.unlink()
        return commit

    def begin_watch(self, tree: WorkingTree) -> None:
        ignored.begin_watch(tree.git, self._watch_note)

    def end_watch(self, tree: WorkingTree) -> ignored.Tampering:
        if self._watch_note.exists():
            tree.sanitize()
        return ignored.end_watch(tree.git, self._watch_note, self.set_aside_folder)

    def keep(self, commit: str) -> str:
        """Hold a commit that the journal names against `git gc`, until `release_kept`."""
        self.objects.run("update-ref", f"{self._private_refs}/kept/{commit}", commit)
        return commit

    def release_kept(self) -> None:
        self._delete(self._refs("kept"))

    def _delete(self, refs: list[str]) -> None:
        deletions = "".join(f"delete {ref}\n" for ref in refs)
        with self._holding(self.repository) as alone:  # deleting takes git's one lock on packed-refs
            alone.run("update-ref", "--stdin", stdin=deletions.encode())

    def saved_edits(self) -> list[str]:
        return self._refs("recovered-*") if (self.repository / "HEAD").exists() else []

    def add_saved_edits(self, commit: str) -> None:
        self.objects.run(
            "update-ref", f"{self._private_refs}/recovered-{len(self.saved_edits()) + 1}", commit
        )

    def forget_saved_edits(self) -> None:
        self._delete(self.saved_edits())

    @property
    def set_aside_folder(self) -> Path:
        return self.run_folder / "set-aside"

    @property
    def _private_refs(self) -> str:
        return f"refs/roundtable/{self.run_id}"

    def _refs(self, pattern: str) -> list[str]:
        return self.objects.text(
            "for-each-ref", "--format=%(refname)", f"{self._private_refs}/{pattern}"
        ).split()

    def _save_edits(self, git: Git) -> None:
        since = self._editing_note.exists() and self._editing_note.read_text()
        if since and (edits := self._tree(git, since).snapshot("Unfinished edits")) != since:
            self.add_saved_edits(edits)
        self._editing_note.unlink(missing_ok=True)

    def _tree(self, git: Git, commit: str) -> WorkingTree:
        return WorkingTree(git, commit, self.folder, self.borrowed, self._modules, self._sandboxed_note)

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

    def _known_notes(self) -> Path:
        if not (notes := self._git_notes()):
            raise GitError(f"git no longer knows the workspace {self.path}; resume the run to rebuild it")
        return notes

    def _worktree(self, hold: tuple[int, ...]) -> Git:
        """Under the lock, mend what a killed git or a careless agent can break."""
        notes = self._known_notes()
        for stale in notes.glob("*.lock"):
            stale.unlink()
        self.path.mkdir(exist_ok=True)
        remove_tree(self.path / ".git")
        (self.path / ".git").write_bytes(os.fsencode(f"gitdir: {notes}\n"))
        options = (*self._excluding, *self._filtering, f"--git-dir={notes}", "--work-tree=.")
        return Git(self.path, self.env, options, hold)
