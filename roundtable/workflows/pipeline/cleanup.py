"""Removing the workspace of a pipeline run."""

from collections.abc import Mapping

from roundtable.config.root import Root
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.base.cleanup import Cleaned
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.spec import engineers_home
from roundtable.workspace.tree import remove_tree


def clean(folder: ProjectFolder, run: Run, root: Root, env: Mapping[str, str]) -> Cleaned:
    workspace = Facts.model_validate(run.facts).workspace.model_copy(update={"env": env})
    # A project folder that was moved or copied still names the old place, which is not ours to clean.
    if workspace.run_folder != folder.path / run.id or not workspace.path.exists():
        return Cleaned()
    workspace.remove()
    remove_tree(engineers_home(workspace))
    return Cleaned([workspace.path], workspace.saved_edits())
