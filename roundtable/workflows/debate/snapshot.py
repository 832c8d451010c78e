"""The snapshot of the repository that a debate's seats read. It exists only while the debate runs."""

import contextlib
import functools
import threading

from roundtable.core.errors import GitError
from roundtable.core.folders import remove_tree
from roundtable.journal.journal import Journal, StepResult
from roundtable.providers.turn import Place
from roundtable.workflows.debate.spec import DebateSpec
from roundtable.workspace.start import snapshot_checkout
from roundtable.workspace.view import Snapshot, View
from roundtable.workspace.workspace import Workspace


class _SnapshotResult(StepResult):
    commit: str

    @property
    def headline(self) -> str:
        return self.commit[:10]


class RepoSnapshot:
    """A commit of the checkout as it was when the debate began, and the worktrees that show it."""

    def __init__(self, spec: DebateSpec, journal: Journal) -> None:
        self._spec, self._journal = spec, journal
        self._commit = ""
        self._lock = threading.Lock()

    def take(self) -> None:
        """Commit the checkout as it is now, or find the commit that an earlier start of this debate made."""
        if not self._spec.workspaces:
            return
        for workspace in self._spec.workspaces.values():
            workspace.run_folder.mkdir(parents=True, exist_ok=True)
            workspace.initialise()
        part = self._spec.params.part
        for inputs in (part, [part, self._journal.epoch]):  # the second, if the first has been cleaned away
            result = self._journal.once(
                "snapshot",
                inputs,
                _SnapshotResult,
                lambda: _SnapshotResult(commit=snapshot_checkout(self._source)),
            )
            if self._source.objects.commit_id(result.commit):
                break
        self._commit = result.commit

    def place(self, seat: str) -> Place:
        """Return the worktree in which a seat with tools reads the snapshot, making it if need be."""
        workspace = self._spec.workspaces[seat]
        with self._lock:
            if not workspace.is_ready:
                for warning in workspace.create(self._commit):
                    self._journal.note(warning, "warning")
                workspace.mark_ready(True)
        return Place(workspace=workspace, commit=self._commit)

    def files(self, topic: str, max_chars: int) -> View:
        """Return the files that best match the topic, for the prompt of a seat without tools."""
        with self._lock:
            return self._view(topic, max_chars)

    @functools.cache  # noqa: B019 (a runner's process has one debate)
    def _view(self, topic: str, max_chars: int) -> View:
        return Snapshot(self._source, self._commit).view(topic, max_chars)

    @property
    def _source(self) -> Workspace:
        return next(iter(self._spec.workspaces.values()))

    def remove(self) -> None:
        for workspace in reversed(self._spec.workspaces.values()):
            discard(workspace)


def discard(workspace: Workspace) -> None:
    """Remove one worktree of a snapshot, and its records in the run's folder."""
    if workspace.run_folder.exists():
        with contextlib.suppress(GitError, OSError):  # `clean` can try again
            workspace.remove()
            remove_tree(workspace.run_folder)
