"""A node's cache: a repository for each project, and a worktree for each of the coordinator's workspaces."""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from roundtable.core.files import write_atomically
from roundtable.executors.ray import transfer
from roundtable.executors.ray.messages import Copy, JobBase, Payload
from roundtable.workspace.git import Git
from roundtable.workspace.sanitize import clear_the_way, remove_tree
from roundtable.workspace.source import Source
from roundtable.workspace.workspace import Workspace
from roundtable_supervisor.locks import is_locked, locked, try_lock

KEEP_WORKSPACES_S = 86400
KEEP_PROJECTS_S = 14 * 86400


def node_folder(env: Mapping[str, str]) -> Path:
    cache = Path(env.get("XDG_CACHE_HOME") or Path(env.get("HOME") or Path.home(), ".cache"))
    return (cache / "roundtable/node").resolve()


class RepoCache:
    def __init__(self, ground: JobBase, env: Mapping[str, str]) -> None:
        """`env` is for git."""
        self._ground, self._project = ground, node_folder(env) / ground.project
        self.folder, self._repository = self._project / ground.workspace, self._project / "repo.git"
        self._git = Git(self._project, env, (f"--git-dir={self._repository}",))
        self.workspace = self._workspace(self.folder, env)
        with self._tidying():
            self.workspace.run_folder.mkdir(parents=True, exist_ok=True)
            (self.folder / "checkout").mkdir(exist_ok=True)
            for folder in (self._project, self.folder):
                (folder / "used").touch()
            if not (self._repository / "made").exists():
                self._git.run(
                    "init", "-q", "--bare", "--template=", f"--object-format={ground.object_format}"
                )
                (self._repository / "made").touch()
            self._sweep(env)

    @property
    def tips(self) -> list[str]:
        return transfer.tips(self._git)

    @property
    def has_copies(self) -> bool:
        note = self.folder / "copied"
        return note.exists() and note.read_text() == self._ground.copies_stamp

    @contextlib.contextmanager
    def stocked(
        self, parcel: Payload, fill: Callable[[str], str], check: Callable[[], None]
    ) -> Iterator[None]:
        """The workspace is ours meanwhile. `fill` puts the node's secrets back into the copies."""
        while (lock := try_lock(self.folder / "used", timeout_s=0.1)) is None:
            check()
        try:
            self._take_commits(parcel)
            if parcel.copies is not None:
                self._take_copies(parcel.copies, fill)
            self.workspace.initialise()
            yield
        finally:
            os.close(lock)

    def _take_commits(self, parcel: Payload) -> None:
        if not parcel.bundles:
            return
        with locked(self._repository):
            for stale in self._repository.glob("refs/*/*.lock"):  # of a job that was killed here
                stale.unlink()
            if parcel.shallow:
                cuts = {*parcel.shallow, *transfer.shallow_commits(self._git)}
                write_atomically({self._repository / "shallow": "".join(f"{commit}\n" for commit in cuts)})
            for bundle in parcel.bundles:
                (file := self.folder / "bundle").write_bytes(bundle)
                transfer.unbundle(self._git, file)
                file.unlink()

    def _take_copies(self, copies: list[Copy], fill: Callable[[str], str]) -> None:
        checkout, note = self.folder / "checkout", self.folder / "copied"
        note.unlink(missing_ok=True)
        remove_tree(checkout)
        checkout.mkdir()
        for copy in copies:
            path, content = checkout / os.fsdecode(copy.path), fill(os.fsdecode(copy.content))
            clear_the_way(checkout, path)
            if stat.S_ISLNK(copy.mode):
                path.symlink_to(content)
            elif stat.S_ISDIR(copy.mode):
                path.mkdir()
            elif stat.S_ISREG(copy.mode):
                path.write_bytes(os.fsencode(content))
                path.chmod(stat.S_IMODE(copy.mode))
        note.write_text(self._ground.copies_stamp)

    def _workspace(self, folder: Path, env: Mapping[str, str]) -> Workspace:
        """Its checkout holds nothing but the copies."""
        ground = self._ground
        return Workspace(
            run_id=folder.name,
            run_folder=folder / "notes",
            path=folder / "tree",
            source=Source(
                checkout=folder / "checkout", repository=self._repository, subfolder=ground.subfolder
            ),
            borrowed=ground.borrowed,
            env=dict(env),
        )

    def _tidying(self) -> contextlib.AbstractContextManager[int]:
        """So that nothing is swept between being made and being marked as used."""
        self._project.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return locked(self._project.parent)

    def _sweep(self, env: Mapping[str, str]) -> None:
        """A node is never told that a run has ended."""
        for folder in _unused(self._project, KEEP_WORKSPACES_S):
            workspace = self._workspace(folder, env)
            workspace.mark_ready(False)
            workspace.remove()
            workspace.release_kept()
            workspace.forget_saved_edits()
            remove_tree(folder)
        for project in _unused(self._project.parent, KEEP_PROJECTS_S):
            remove_tree(project)


def _unused(parent: Path, for_s: float) -> list[Path]:
    old = (mark for mark in parent.glob("*/used") if mark.stat().st_mtime < time.time() - for_s)
    return [mark.parent for mark in old if not is_locked(mark)]
