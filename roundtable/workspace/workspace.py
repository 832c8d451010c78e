"""The folder in which a run's jobs work on a checkout of its commits.

All state is in commits: a caller names a commit and gets the files reset to it. Roundtable does that through
a git folder of its own (`own_git_folder`), and jobs get another (`job_repository`).
"""

import contextlib
import errno
import hashlib
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from roundtable.core import spelling
from roundtable.core.errors import ConfigError, GitError
from roundtable.core.files import write_atomically
from roundtable.core.folders import remove_large_tree, remove_tree
from roundtable.sandbox.config import Access
from roundtable.workspace import ignored, own_git_folder, submodules
from roundtable.workspace.git import Git, display_path
from roundtable.workspace.job_repository import JobRepository, block_search_upwards, object_stores
from roundtable.workspace.layout import Layout
from roundtable.workspace.tree import WorkingTree
from roundtable.workspace.turn_edits import TurnEdits
from roundtable.workspace.untracked import Untracked
from roundtable_supervisor.locks import locked

# Whatever the user has set for their checkout, no edit may hide behind a file's old size and time.
_NOTICE_EVERY_EDIT = ("core.ignoreStat=false", "core.trustCtime=true", "core.checkStat=default")


class Workspace(Layout):
    """A run's worktree, with the operations that create, lock, reset and remove it."""

    @property
    def edits(self) -> TurnEdits:
        return TurnEdits(self)

    @property
    def _watch_marker(self) -> Path:
        return self.run_folder / "watched"

    @property
    def is_ready(self) -> bool:
        """Whether the worktree exists, has its git folder, and has been marked as ready."""
        return (self.run_folder / "ready").exists() and self.exists

    @property
    def exists(self) -> bool:
        """Whether the worktree and its git folder are there."""
        if not self.path.exists():
            return False
        is_ours = own_git_folder.belongs_to(self.git_folder, self.path)
        return is_ours or own_git_folder.registration(self.repository, self.path) is not None

    def mark_ready(self, ready: bool) -> None:
        """Record whether the worktree is complete and can be used without being created again."""
        if ready:
            (self.run_folder / "ready").touch()
        else:
            (self.run_folder / "ready").unlink(missing_ok=True)

    def mark_set_up(self, base: str, *, is_copied: bool = False) -> None:
        """Mark the worktree as ready, and record the commit on which set-up ran, here or elsewhere."""
        if not is_copied:
            self.last_job_repository.save_set_up()
        write_atomically({self.run_folder / "ready": base})

    @property
    def set_up_at(self) -> str | None:
        """The commit on which set-up ran, or None if the worktree is not ready or was not set up."""
        return (self.is_ready and (self.run_folder / "ready").read_text()) or None

    def create(self, commit: str) -> list[str]:
        """Create the worktree at `commit`, replacing what an earlier attempt left. Return any warnings."""
        with self.created_at(commit) as (_, warnings):
            return warnings

    @contextlib.contextmanager
    def created_at(self, commit: str) -> Iterator[tuple[WorkingTree, list[str]]]:
        """Do as `create`, and yield the new worktree, still locked, and the warnings."""
        with self._lock() as objects:
            self._delete_files(objects.hold)
            self._make_folder(self.path)
            own_git_folder.create(self.git_folder, self.repository, self.path, commit)
            git = self._worktree(objects.hold)
            self._protect(commit)
            git.run("reset", "-q", "--hard", commit)
            warnings = submodules.populate(git, commit, self.source.checkout, self.modules)
            (tree := self.working_tree(git, commit)).sanitize()
            self._renew_job_repository(commit)
            if namesakes := tree.namesakes():
                shown = display_path(" and ".join(namesakes[0]))
                warnings.append(
                    f"{self.path} ignores case, so it has one file for names such as {shown}; "
                    "changes to those files are not committed"
                )
            yield tree, warnings

    def make_shared_folder(self) -> None:
        """Make the folder that the run's workspaces share, if it has one."""
        if self.shared_folder:
            self._make_folder(self.shared_folder)

    def _make_folder(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            is_refused = error.errno in (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR)
            if not is_refused or self.path.is_relative_to(self.run_folder):
                raise
            raise ConfigError(
                f"cannot make the workspace {self.path}: {error.strerror}",
                fix="set XDG_STATE_HOME to a writable folder outside the repository",
            ) from None

    def remove(self) -> None:
        """Delete the worktree and its git folders, after saving any unfinished edits."""
        with self._lock() as objects:
            self._delete_files(objects.hold)
            if (self.repository / "HEAD").exists() and objects.commit_id(self._checked_out_ref):
                self.refs.delete([self._checked_out_ref])

    def remove_shared_folder(self) -> None:
        """Delete the set-ups and caches of the whole run."""
        if self.shared_folder:
            for part in list(self.shared_folder.glob("*")):  # so that a crash leaves no half of one in use
                part.rename(part.with_name(uuid.uuid4().hex))
            remove_tree(self.shared_folder)

    def _delete_files(self, hold: tuple[int, ...]) -> None:
        if self.edits.marker.exists() and self.exists:
            self.edits.save(self._worktree(hold))
        self.mark_ready(False)
        markers = (self.edits.marker, self._watch_marker, self.sandboxed_marker)
        remove_large_tree(self.path, hold)
        for ours in (self.git_folder, self.modules, *markers):
            remove_tree(ours)
        for job in (self.host_repository, self.sandbox_repository):
            job.remove()
        own_git_folder.unregister(self.repository, self.path)

    @contextlib.contextmanager
    def at(self, commit: str, *, editing: bool = False) -> Iterator[WorkingTree]:
        """Lock the worktree, reset it to `commit`, and yield it.

        With `editing`, whatever is written there from now on is saved before the next reset or removal.
        """
        with self._lock() as objects:
            git = self._worktree(objects.hold)
            self.edits.save(git)
            tree = self.working_tree(git, commit)
            if self._watch_marker.exists():  # a seat was killed during its turn
                self.end_watch(tree.untracked())
            self._protect(commit)
            tree = tree.reset()
            self._renew_job_repository(commit)
            if editing:
                self.edits.marker.write_text(commit)
            yield tree

    def access(self, writable: bool) -> Access:
        """Return the paths that a sandboxed job needs in order to work here.

        Call it inside `at`.
        """
        job = self.sandbox_repository
        if not job.folder.exists():
            head = (self.path / ".git/HEAD").read_text().strip()
            job.create(head, self.git_folder / "index", job.job_config(on_host=False), self.excludes)
        if writable:
            self.sandboxed_marker.touch()
        stores = (self.repository / "objects", *self.modules.glob("*/objects"))
        borrowed = {*job.borrowed_stores, *(each for store in stores for each in object_stores(store))}
        return Access(
            writable=(self.path,) if writable else (),
            readable=(*(() if writable else (self.path,)), *sorted(borrowed)),
            remapped=((job.folder, self.path / ".git"),),
            private=(self.repository, *filter(None, [self.source.checkout])),
        )

    def stage_for_the_user(self, base: str) -> JobRepository:
        """Give jobs on the host the user's own git settings, with the files staged on top of `base`.

        Call it inside `at`, in order to run the user's hooks or signing.
        """
        job = replace(self.host_repository, set_up=None)
        job.create(base, self.git_folder / "index", job.users_config(), self.excludes)
        job.copy_keys(self.checkout_git_dir)
        return job

    def begin_watch(self, tree: WorkingTree, *, dependencies: bool) -> None:
        """Record the ignored files before an agent's turn, and with `dependencies` the installed ones too."""
        untracked = tree.kept or tree.untracked()
        ignored.begin_watch(untracked, self._watch_marker, dependencies=dependencies, borrowed=self.borrowed)

    def end_watch(self, untracked: Untracked) -> ignored.IgnoredChanges:
        """Return the changes to ignored files since `begin_watch`, and move new ones out of the worktree."""
        return ignored.end_watch(untracked, self._watch_marker, self.set_aside_folder)

    def keep(self, commit: str) -> str:
        """Protect a commit from `git gc` until `release_kept`, since the journal refers to it. Return it."""
        self.refs.keep(commit)
        return commit

    def keeps(self, commit: str) -> bool:
        """Return whether the repository has this run's ref from `keep`. Another clone of it has not."""
        return bool(self.refs.matching(f"kept/{commit}"))

    def release_kept(self) -> None:
        """Let git collect the commits given to `keep`, and the one that is checked out."""
        self.refs.delete([*self.refs.matching("kept"), self._checked_out_ref])

    @contextlib.contextmanager
    def _lock(self) -> Iterator[Git]:
        with locked(self.run_folder) as lock:
            yield replace(self.objects, hold=(lock,))

    @property
    def _checked_out_ref(self) -> str:
        return f"{self.refs.prefix}/checked-out/{hashlib.sha256(bytes(self.path)).hexdigest()[:12]}"

    def _protect(self, commit: str) -> None:
        """Protect the commit that is checked out from the user's `git gc`, which cannot see our HEAD."""
        (self.repository / f"{self._checked_out_ref}.lock").unlink(missing_ok=True)  # left by a killed git
        self.objects.run("update-ref", self._checked_out_ref, commit)

    def _renew_job_repository(self, commit: str) -> None:
        """Give the next job a git folder with nothing of an earlier job's in it, except the set-up's."""
        remove_tree(self.sandbox_repository.folder)  # `access` makes it if it is needed
        job = self.host_repository
        job.create(commit, self.git_folder / "index", job.job_config(on_host=True), self.excludes)
        job.copy_keys(self.checkout_git_dir)
        block_search_upwards(self.path)

    def _worktree(self, hold: tuple[int, ...]) -> Git:
        """Return a `Git` for the locked worktree, after removing stale git locks."""
        own_git_folder.take_over(self.git_folder, self.repository, self.path)
        if not own_git_folder.belongs_to(self.git_folder, self.path):
            raise GitError(f"the workspace {self.path} has lost its git folder; resume the run to rebuild it")
        own_git_folder.point_at(self.git_folder, self.repository)  # it may have been moved
        for stale in self.git_folder.glob("*.lock"):
            stale.unlink()
        self.path.mkdir(exist_ok=True)
        place = (f"--git-dir={self.git_folder}", "--work-tree=.")
        # The repository's own setting describes the user's checkout, which may be on another file system.
        case = ["core.ignoreCase=true"] if spelling.ignores_case(self.path) else []
        settings = (word for each in (*_NOTICE_EVERY_EDIT, *case) for word in ("-c", each))
        return Git(
            self.path, self.env, (*self._excludes_option, *self._filters_option, *settings, *place), hold
        )
