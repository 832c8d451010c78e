"""Removing the worktrees of a team's seats."""

from collections.abc import Mapping

from roundtable.config.root import Root
from roundtable.journal.records import Run
from roundtable.landing.repository import ProjectContext
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.attempts.workspaces import remove_attempts
from roundtable.workflows.base.cleanup import Cleaned
from roundtable.workflows.team import workspaces


def clean(folder: ProjectFolder, run: Run, root: Root, env: Mapping[str, str]) -> Cleaned:
    project = ProjectContext(root, env)
    seats = workspaces.left_by(project, run.id)
    attempts = [each for seat in seats for each in remove_attempts(seat)]
    removed = [seat.path for seat in seats if seat.path.exists()] + [each.path for each in attempts]
    workspaces.remove(workspaces.for_run(project, run.id), seats)
    return Cleaned(removed, [ref for each in seats + attempts for ref in each.edits.saved_refs()])
