"""Removing the workspaces that runs have left."""

import os
from collections.abc import Mapping

from roundtable.config.root import Root
from roundtable.journal.history import runs_in
from roundtable.landing.repository import test_workspace_left_by
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows import registry
from roundtable.workflows.base.cleanup import Cleaned
from roundtable_supervisor.locks import try_lock

_FINISHED = ("succeeded", "failed", "cancelled")


def clean_up(folder: ProjectFolder, root: Root, env: Mapping[str, str], *, unfinished_too: bool) -> Cleaned:
    """Remove the workspaces of the finished runs in `folder`, after saving any uncommitted edits.

    With `unfinished_too`, also remove those of halted and interrupted runs and, if no supervisor is running,
    the merge queue's test workspace.
    """
    total = Cleaned()
    for run in runs_in(folder):
        is_wanted = run.status in _FINISHED or (unfinished_too and run.status != "running")
        if not (is_wanted and registry.has(run.kind, "cleanup") and (folder.path / run.id).is_dir()):
            continue
        if (lock := try_lock(folder.run_lock(run.id))) is None:  # a command is resuming it
            continue
        try:
            cleaned: Cleaned = registry.load(run.kind, "cleanup").clean(folder, run, root, env)
        finally:
            os.close(lock)
        total.removed.extend(cleaned.removed)
        total.saved.extend(cleaned.saved)
    is_idle_root = folder == root.folder and not folder.owner()
    if unfinished_too and is_idle_root and (workspace := test_workspace_left_by(root, env)):
        workspace.remove()
        total.removed.append(workspace.path)
    return total
