"""Removing the snapshots that a killed debate has left."""

from collections.abc import Mapping

from roundtable.config.root import Root
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.base.cleanup import Cleaned
from roundtable.workflows.debate.snapshot import discard
from roundtable.workspace.source import locate
from roundtable.workspace.workspace import Workspace


def clean(folder: ProjectFolder, run: Run, root: Root, env: Mapping[str, str]) -> Cleaned:
    cleaned = Cleaned()
    # The first snapshot goes last, since the others may use its repository.
    for notes in sorted((folder.path / run.id).glob("snapshot*"), reverse=True):
        source = locate(root.path, env)
        first = folder.workspace(run.id, source.checkout, env)
        path = first.with_name(first.name + notes.name.removeprefix("snapshot"))
        discard(Workspace(run_id=run.id, run_folder=notes, path=path, source=source, env=dict(env)))
        cleaned.removed.append(path)
    return cleaned
