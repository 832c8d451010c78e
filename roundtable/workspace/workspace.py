"""A run's git worktree.

All state is in commits: a caller names a commit and gets the files reset to it. HEAD stays detached, so the
user can always switch to the run's branch.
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
from roundtable.workspace.excludes import ignore_file, is_among
from roundtable.workspace.git import Git, config_file
from roundtable.workspace.sanitize import remove_tree
from roundtable.workspace.source import Source
from roundtable.workspace.tree import WorkingTree
from roundtable_supervisor.locks import locked


class Workspace(BaseModel):
    """The location of a run's worktree, with the operations that create, lock and remove it.

    It holds no open resources, so it can be sent to another process.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    run_id: str
    run_folder: Path  # holds our marker files for the worktree, where no agent can reach them
    path: Path
    source: Source
    borrowed: list[str] = []  # paths from the worktree's top that may exist there but are never committed
    env: dict[str, str] = {}

    @property
    def repository(self) -> Path:
        """The git directory: the user's, or the run's own if the project has none."""
        return self.source.repository or self.run_folder / "repo.git"

    @property
    def folder(self) -> Path:
        """The project's folder in the worktree, which in a monorepo is below the top."""
        return self.path / self.source.subfolder

    @property
    def objects(self) -> Git:
        """A `Git` for commits and refs. It uses no working files and needs no lock."""
        return Git(self.run_folder, self.env, (*self._filters_option, f"--git-dir={self.repository}"))

    @property
    def checkout(self) -> Git:
        """A `Git` for the user's own files. Only read them, or add them to a scratch index."""
        assert self.source.checkout
        place = () if self.source.repository else (f"--git-dir={self.repository}", "--work-tree=.")
        return Git(self.source.checkout, self.env, (*self._excludes_option, *place))

    @property
    def _excludes_option(self) -> tuple[str, str]:
        return "-c", f"core.excludesFile={self.run_folder / 'excludes'}"

    @property
    def _filters_option(self) -> tuple[str, str]:
        return "-c", f"include.path={self.run_folder / 'filters'}"

    @property
    def _modules(self) -> Path:
        return self.run_folder / "modules"

    @property
    def _sandboxed_marker(self) -> Path:
        return self.run_folder / "sandboxed"

    @property
    def _editing_marker(self) -> Path:
        return self.run_folder / "editing"

    @property
    def _watch_marker(self) -> Path:
        return self.run_folder / "watched"

    @property
    def is_ready(self) -> bool:
        """Whether the worktree exists, is known to git, and has been marked as ready."""
        return (self.run_folder / "ready").exists() and self.path.exists() and self._admin_dir() is not None

    def mark_ready(self, ready: bool) -> None:
        """Record whether the worktree is complete and can be used without being created again."""
        if ready:
            (self.run_folder / "ready").touch()
        else:
            (self.run_folder / "ready").unlink(missing_ok=True)

    def mark_set_up(self, base: str) -> None:
        """Mark the worktree as ready, and record the commit on which set-up ran."""
        write_atomically({self.run_folder / "ready": base})

    @property
    def set_up_at(self) -> str | None:
        """The commit on which set-up ran, or None if the worktree is not ready or was not set up."""
        return (self.is_ready and (self.run_folder / "ready").read_text()) or None

    def initialise(self) -> None:
        """Write the run's ignore rules and filter settings, and create a repository if there is none."""
        if not self.source.repository:
            Git(self.run_folder, self.env).run("init", "-q", "--bare", "--template=", self.repository)
        config_home = self.env.get("XDG_CONFIG_HOME") or f"{self.env.get('HOME')}/.config"
        setting = self.objects.text("config", "--path", "core.excludesFile", ok=(0, 1))
        users_own = Path(setting or f"{config_home}/git/ignore")
        text = ignore_file(os.fsdecode(users_own.read_bytes()) if users_own.is_file() else "", self.borrowed)
        for name, content in (("excludes", os.fsencode(text)), ("filters", config_file(self._filters()))):
            temporary = self.run_folder / f"{name}.tmp"  # git may be reading it
            temporary.write_bytes(content)
            temporary.replace(self.run_folder / name)

    def _filters(self) -> dict[str, str]:
        """Return the user's git filters, changed so that they run in the user's checkout.

        In the worktree, a filter such as `./clean.sh` would run whatever a job had put there.
        """
        git = Git(self.run_folder, self.env, (f"--git-dir={self.repository}",))
        move = f"cd {shlex.quote(str(self.source.checkout or self.run_folder))} || exit; "
        return {
            key: (move if key.endswith(".process") else move.replace("%", "%%")) + command
            for key, command in git.settings(r"^filter\..*\.(clean|smudge|process)$").items()
            if command and not re.match(r"git[- ]lfs ", command)  # LFS needs the worktree's file
        }

    def create(self, commit: str) -> list[str]:
        """Create the worktree at `commit`, replacing what an earlier attempt left. Return any warnings."""
        self.remove()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock(self.run_folder) as objects:
            # git reads every worktree's admin directory as it adds one, and fails on a half-written one.
            with self._lock(self.repository) as locked_repo:
                locked_repo.run("worktree", "add", "-q", "--detach", "--no-checkout", self.path, commit)
            git = self._worktree(objects.hold)
            git.run("reset", "-q", "--hard", commit)
            return submodules.populate(git, commit, self.source.checkout, self._modules)

    def remove(self) -> None:
        """Delete the worktree and git's record of it, after saving any unfinished edits.

        `git worktree prune` is not used, because it could also prune the user's worktrees.
        """
        with self._lock(self.run_folder) as objects:
            if self.is_ready:
                self._save_edits(self._worktree(objects.hold))
            self.mark_ready(False)
            self._editing_marker.unlink(missing_ok=True)
            self._watch_marker.unlink(missing_ok=True)
            for ours in (self.path, self._modules, self.run_folder / "stand-in.git", self._sandboxed_marker):
                remove_tree(ours)
            if self.repository.exists():
                with locked(self.repository):
                    if admin_dir := self._admin_dir():
                        remove_tree(admin_dir)

    @contextlib.contextmanager
    def at(self, commit: str, *, editing: bool = False) -> Iterator[WorkingTree]:
        """Lock the worktree, reset it to `commit`, and yield it.

        With `editing`, whatever is written there from now on is saved before the next reset or removal.
        """
        with self._lock(self.run_folder) as objects:
            git = self._worktree(objects.hold)
            self._save_edits(git)
            tree = self._tree(git, commit)
            self.end_watch(tree)  # in case a seat was killed during its turn
            tree.reset()
            if editing:
                self._editing_marker.write_text(commit)
            yield tree

    def access(self, writable: bool) -> Access:
        """Return the paths that a sandboxed job needs in order to work here.

        Call it inside `at`, once for each job: it builds a fresh shadow git directory.
        """
        admin_dir, private = self._require_admin_dir(), self.run_folder / "stand-in.git"
        remove_tree(private)
        git = Git(self.run_folder, self.env, (f"--git-dir={admin_dir}",))
        shadow_git.build(private, git, admin_dir, self.repository, self.run_folder / "excludes")
        if writable:
            self._sandboxed_marker.touch()
        stores = (self.repository / "objects", *self._modules.glob("*/objects"))
        borrowed = [each for store in stores for each in shadow_git.object_stores(store)]
        return Access(
            writable=(self.path,) if writable else (),
            readable=(self.path / ".git" if writable else self.path, self._modules, *borrowed),
            remapped=((private, admin_dir),),
            private=(self.repository, *filter(None, [self.source.checkout])),
        )

    def commit_edits(self, tree: WorkingTree) -> str:
        """Commit what was written under `at(editing=True)`, and stop treating it as unfinished."""
        commit = self.keep(tree.snapshot("Engineer's edits"))
        self._editing_marker.unlink()
        return commit

    def begin_watch(self, tree: WorkingTree, *, dependencies: bool) -> None:
        """Record the ignored files before an agent's turn, and with `dependencies` the installed ones too."""
        # A new set-up would only copy a borrowed folder again, and lose a dependency that the task needs.
        folders = ignored.dependency_folders(tree.git) if dependencies else []
        ours = [folder for folder in folders if not is_among(folder.rstrip("/"), self.borrowed)]
        ignored.begin_watch(tree.git, self._watch_marker, ours)

    def end_watch(self, tree: WorkingTree) -> ignored.IgnoredChanges:
        """Return the changes to ignored files since `begin_watch`, and move new ones out of the worktree."""
        if self._watch_marker.exists():
            tree.sanitize()
        return ignored.end_watch(tree.git, self._watch_marker, self.set_aside_folder)

    def keep(self, commit: str) -> str:
        """Protect a commit from `git gc` until `release_kept`, since the journal refers to it. Return it."""
        self.objects.run("update-ref", f"{self._private_refs}/kept/{commit}", commit)
        return commit

    def release_kept(self) -> None:
        """Delete the refs made by `keep`, so that git may collect those commits."""
        self._delete_refs(self._refs("kept"))

    def _delete_refs(self, refs: list[str]) -> None:
        deletions = "".join(f"delete {ref}\n" for ref in refs)
        with self._lock(self.repository) as locked_repo:  # deleting takes git's one lock on packed-refs
            locked_repo.run("update-ref", "--stdin", stdin=deletions.encode())

    def saved_edits(self) -> list[str]:
        """Return the refs that hold the unfinished edits of interrupted turns."""
        return self._refs("recovered-*") if (self.repository / "HEAD").exists() else []

    def add_saved_edits(self, commit: str) -> None:
        """Record a commit as the newest unfinished edits."""
        self.objects.run(
            "update-ref", f"{self._private_refs}/recovered-{len(self.saved_edits()) + 1}", commit
        )

    def forget_saved_edits(self) -> None:
        self._delete_refs(self.saved_edits())

    @property
    def set_aside_folder(self) -> Path:
        """The folder to which `end_watch` moves new ignored files."""
        return self.run_folder / "set-aside"

    @property
    def _private_refs(self) -> str:
        return f"refs/roundtable/{self.run_id}"

    def _refs(self, pattern: str) -> list[str]:
        return self.objects.text(
            "for-each-ref", "--format=%(refname)", f"{self._private_refs}/{pattern}"
        ).split()

    def _save_edits(self, git: Git) -> None:
        since = self._editing_marker.exists() and self._editing_marker.read_text()
        if since and (edits := self._tree(git, since).snapshot("Unfinished edits")) != since:
            self.add_saved_edits(edits)
        self._editing_marker.unlink(missing_ok=True)

    def _tree(self, git: Git, commit: str) -> WorkingTree:
        return WorkingTree(git, commit, self.folder, self.borrowed, self._modules, self._sandboxed_marker)

    @contextlib.contextmanager
    def _lock(self, place: Path) -> Iterator[Git]:
        with locked(place) as lock:
            yield replace(self.objects, hold=(lock,))

    def _admin_dir(self) -> Path | None:
        """Return git's administrative directory for this worktree, or None if git does not know it.

        The search starts at the repository, because an agent may have deleted the worktree's `.git` file.
        """
        for pointer in self.repository.glob("worktrees/*/gitdir"):
            with contextlib.suppress(OSError):
                target = pointer.parent / os.fsdecode(pointer.read_bytes().rstrip(b"\n"))
                if Path(os.path.normpath(target)) == self.path / ".git":
                    return pointer.parent
        return None

    def _require_admin_dir(self) -> Path:
        if not (admin_dir := self._admin_dir()):
            raise GitError(f"git no longer knows the workspace {self.path}; resume the run to rebuild it")
        return admin_dir

    def _worktree(self, hold: tuple[int, ...]) -> Git:
        """Return a `Git` for the locked worktree, after removing stale git locks and rewriting `.git`."""
        admin_dir = self._require_admin_dir()
        for stale in admin_dir.glob("*.lock"):
            stale.unlink()
        self.path.mkdir(exist_ok=True)
        remove_tree(self.path / ".git")
        (self.path / ".git").write_bytes(os.fsencode(f"gitdir: {admin_dir}\n"))
        options = (*self._excludes_option, *self._filters_option, f"--git-dir={admin_dir}", "--work-tree=.")
        return Git(self.path, self.env, options, hold)
