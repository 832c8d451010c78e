"""A node's cache: a repository for each project, and a worktree for each of the coordinator's workspaces."""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from roundtable.core.files import write_atomically
from roundtable.core.folders import remove_tree
from roundtable.core.user_folders import user_folder
from roundtable.executors.ray import transfer
from roundtable.executors.ray.messages import Copy, JobBase, Payload
from roundtable.workspace.git import Git
from roundtable.workspace.sanitize import prepare_destination
from roundtable.workspace.source import Source
from roundtable.workspace.workspace import Workspace
from roundtable_supervisor.locks import is_locked, locked, try_lock

KEEP_WORKSPACES_S = 86400
KEEP_PROJECTS_S = 14 * 86400


def node_folder(env: Mapping[str, str]) -> Path:
    """Return the folder in which this node keeps its cache."""
    return (user_folder("cache", env) / "node").resolve()


class RepoCache:
    """The cached repository and worktree for one job. `env` is the environment for git.

    Creating one also deletes cache entries that have not been used for a long time.
    """

    def __init__(self, base: JobBase, env: Mapping[str, str]) -> None:
        self._base, self._project = base, node_folder(env) / base.project
        self.folder, self._repository = self._project / base.workspace, self._project / "repo.git"
        self._git = Git(self._project, env, (f"--git-dir={self._repository}",))
        self.workspace = self._workspace(self.folder, env)
        with self._cache_lock():
            self.workspace.run_folder.mkdir(parents=True, exist_ok=True)
            (self.folder / "checkout").mkdir(exist_ok=True)
            for folder in (self._project, self.folder):
                (folder / "used").touch()
            if not (self._repository / "made").exists():
                self._git.run("init", "-q", "--bare", "--template=", f"--object-format={base.object_format}")
                (self._repository / "made").touch()
            self._remove_unused(env)

    @property
    def tips(self) -> list[str]:
        """The refs that the repository has, each as "OBJECT_ID REF_NAME"."""
        return transfer.tips(self._git)

    @property
    def has_copies(self) -> bool:
        """Whether the cached `copy_files` are the same as the coordinator's."""
        marker = self.folder / "copied"
        return marker.exists() and marker.read_text() == self._base.copies_stamp

    @contextlib.contextmanager
    def checked_out(
        self, payload: Payload, fill: Callable[[str], str], check: Callable[[], None]
    ) -> Iterator[None]:
        """Store the payload, and reserve the workspace for this job while the block runs.

        `fill` puts the node's secrets into the copied files. `check` is called while waiting for the lock.
        """
        while (lock := try_lock(self.folder / "used", timeout_s=0.1)) is None:
            check()
        try:
            self._store_commits(payload)
            if payload.copies is not None:
                self._store_copies(payload.copies, fill)
            self.workspace.initialise()
            yield
        finally:
            os.close(lock)

    def _store_commits(self, payload: Payload) -> None:
        if not payload.bundles:
            return
        with locked(self._repository):
            for stale in self._repository.glob("refs/*/*.lock"):  # left by a job that was killed
                stale.unlink()
            if payload.shallow:
                cuts = {*payload.shallow, *transfer.shallow_commits(self._git)}
                write_atomically({self._repository / "shallow": "".join(f"{commit}\n" for commit in cuts)})
            for bundle in payload.bundles:
                (file := self.folder / "bundle").write_bytes(bundle)
                transfer.unbundle(self._git, file)
                file.unlink()

    def _store_copies(self, copies: list[Copy], fill: Callable[[str], str]) -> None:
        checkout, marker = self.folder / "checkout", self.folder / "copied"
        marker.unlink(missing_ok=True)
        remove_tree(checkout)
        checkout.mkdir()
        for copy in copies:
            path, content = checkout / os.fsdecode(copy.path), fill(os.fsdecode(copy.content))
            prepare_destination(checkout, path)
            if stat.S_ISLNK(copy.mode):
                path.symlink_to(content)
            elif stat.S_ISDIR(copy.mode):
                path.mkdir()
            elif stat.S_ISREG(copy.mode):
                path.write_bytes(os.fsencode(content))
                path.chmod(stat.S_IMODE(copy.mode))
        marker.write_text(self._base.copies_stamp)

    def _workspace(self, folder: Path, env: Mapping[str, str]) -> Workspace:
        """Return the workspace in a cache folder. Its checkout holds only the copied files."""
        base = self._base
        return Workspace(
            run_id=folder.name,
            run_folder=folder / "notes",
            path=folder / "tree",
            source=Source(
                checkout=folder / "checkout", repository=self._repository, subfolder=base.subfolder
            ),
            borrowed=base.borrowed,
            env=dict(env),
        )

    def _cache_lock(self) -> contextlib.AbstractContextManager[int]:
        """Lock the whole cache, so that no entry is deleted between being created and marked as used."""
        self._project.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return locked(self._project.parent)

    def _remove_unused(self, env: Mapping[str, str]) -> None:
        """Delete old workspaces and projects. Age decides, because a node is never told that a run ended."""
        for folder in _unused(self._project, KEEP_WORKSPACES_S):
            workspace = self._workspace(folder, env)
            remove_tree(workspace.path)  # first, so that no edits are saved
            workspace.remove()
            workspace.release_kept()
            workspace.edits.forget_saved()
            remove_tree(folder)
        for project in _unused(self._project.parent, KEEP_PROJECTS_S):
            remove_tree(project)


def _unused(parent: Path, for_s: float) -> list[Path]:
    old = (mark for mark in parent.glob("*/used") if mark.stat().st_mtime < time.time() - for_s)
    return [mark.parent for mark in old if not is_locked(mark)]
