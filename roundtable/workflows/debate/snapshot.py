"""The snapshot of the repository that a debate's seats read. It is there only while the debate runs."""

import contextlib
import functools
import threading
from collections.abc import Mapping

from roundtable.config.root import Root
from roundtable.core.errors import GitError
from roundtable.journal.journal import Journal, StepResult
from roundtable.providers.turn import Place
from roundtable.workflows.debate.spec import DebateSpec
from roundtable.workspace.source import locate
from roundtable.workspace.start import snapshot_checkout
from roundtable.workspace.tree import remove_tree
from roundtable.workspace.view import Snapshot, View
from roundtable.workspace.workspace import Workspace


class _Taken(StepResult):
    commit: str

    @property
    def headline(self) -> str:
        return self.commit[:10]


class RepoSnapshot:
    def __init__(self, spec: DebateSpec, journal: Journal) -> None:
        self._spec, self._journal = spec, journal
        self._commit = ""
        self._lock = threading.Lock()

    def take_snapshot(self) -> None:
        if not self._spec.workspaces:
            return
        for workspace in self._spec.workspaces.values():
            workspace.run_folder.mkdir(parents=True, exist_ok=True)
            workspace.initialise()
        part = self._spec.agenda.part
        for inputs in (part, [part, self._journal.epoch]):  # the second, if the first has been cleaned away
            taken = self._journal.once(
                "snapshot", inputs, _Taken, lambda: _Taken(commit=snapshot_checkout(self._source))
            )
            if self._source.objects.commit_id(taken.commit):
                break
        self._commit = taken.commit

    def place(self, seat: str) -> Place:
        workspace = self._spec.workspaces[seat]
        with self._lock:
            if not workspace.is_ready:
                for warning in workspace.create(self._commit):
                    self._journal.note(warning, "warning")
                workspace.mark_ready(True)
        return Place(workspace=workspace, commit=self._commit)

    def files(self, topic: str, room: int) -> View:
        """For a seat without tools."""
        with self._lock:
            return self._view(topic, room)

    @functools.cache  # noqa: B019 (a conductor's process has one debate)
    def _view(self, topic: str, room: int) -> View:
        return Snapshot(self._source, self._commit, topic).view(topic, room)

    @property
    def _source(self) -> Workspace:
        return next(iter(self._spec.workspaces.values()))

    def remove(self) -> None:
        for workspace in reversed(self._spec.workspaces.values()):
            discard(workspace)


def left_behind(root: Root, run_id: str, env: Mapping[str, str]) -> list[Workspace]:
    """The snapshots of a debate that was killed, the first one last."""
    notes = sorted((root.folder.path / run_id).glob("snapshot*"), reverse=True)
    if not notes:
        return []
    source = locate(root.path, env)
    first = root.folder.workspace(run_id, source.checkout, env)
    return [
        Workspace(
            run_id=run_id,
            run_folder=folder,
            path=first.with_name(first.name + folder.name.removeprefix("snapshot")),
            source=source,
            env=dict(env),
        )
        for folder in notes
    ]


def discard(workspace: Workspace) -> None:
    if workspace.run_folder.exists():
        with contextlib.suppress(GitError, OSError):  # `clean` can try again
            workspace.remove()
            remove_tree(workspace.run_folder)
