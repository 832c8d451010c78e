"""Removing the worktrees that a killed review has left, and the refs of a finished one."""

from collections.abc import Mapping

from roundtable.config.root import Root
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.base.cleanup import Cleaned
from roundtable.workflows.review.facts import Facts
from roundtable.workflows.review.workspaces import remove_all


def clean(folder: ProjectFolder, run: Run, root: Root, env: Mapping[str, str]) -> Cleaned:
    workspace = Facts.model_validate(run.facts).workspace.model_copy(update={"env": env})
    # A repository that was moved or copied still names the old place, which is not ours to clean.
    if workspace.run_folder != folder.path / run.id:
        return Cleaned()
    if run.status in ("succeeded", "cancelled"):
        workspace.release_kept()
    return Cleaned(remove_all(workspace))
