"""Removing the workspace of a pipeline run."""

from collections.abc import Mapping

from roundtable.config.root import Root
from roundtable.core.folders import remove_tree
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.acceptance import private_workspace
from roundtable.workflows.attempts.workspaces import remove_attempts
from roundtable.workflows.base.cleanup import Cleaned
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.spec import engineers_home


def clean(folder: ProjectFolder, run: Run, root: Root, env: Mapping[str, str]) -> Cleaned:
    workspace = Facts.model_validate(run.facts).workspace.model_copy(update={"env": env})
    # A project folder that was moved or copied still names the old place, which is not ours to clean.
    if workspace.run_folder != folder.path / run.id:
        return Cleaned()
    left = [*([workspace] if workspace.path.exists() else []), *remove_attempts(workspace)]
    workspace.remove()  # even if the user has deleted its files, the repository has a ref for it
    workspace.remove_shared_folder()
    remove_tree(engineers_home(workspace))
    private_workspace.remove_beside(workspace)
    return Cleaned([each.path for each in left], [ref for each in left for ref in each.edits.saved_refs()])
