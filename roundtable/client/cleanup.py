"""Removing the workspaces that runs have left."""

import os
from collections.abc import Iterable, Mapping

from roundtable.config.root import Root
from roundtable.landing.repository import test_workspace_left_by
from roundtable.sandbox import remove_dead_job_folders
from roundtable.views.locate import FoundRun, Warn, repository_runs
from roundtable.workflows import registry
from roundtable.workflows.base.cleanup import Cleaned
from roundtable_supervisor.locks import try_lock

_FINISHED = ("succeeded", "failed", "cancelled")


def clean_repository(root: Root, env: Mapping[str, str], warn: Warn, *, unfinished_too: bool) -> Cleaned:
    """Remove the workspaces of a repository's finished runs, whichever stores hold them.

    With `unfinished_too`, also remove those of halted and interrupted runs and, for each root at which no
    supervisor is running, the merge queue's test workspace.
    """
    runs = repository_runs(root, env, warn)
    found = (FoundRun(each.store, each.run, each.known.root or root) for each in runs)
    total = clean_runs(found, env, unfinished_too=unfinished_too)
    for each in dict.fromkeys([root, *(run.known.root or root for run in runs)]):
        if unfinished_too and not each.folder.owner() and (workspace := test_workspace_left_by(each, env)):
            workspace.remove()
            total.removed.append(workspace.path)
    return total


def clean_runs(runs: Iterable[FoundRun], env: Mapping[str, str], *, unfinished_too: bool) -> Cleaned:
    """Remove the workspaces of those runs that have finished, after saving any uncommitted edits.

    The temporary folders of killed containers go too.
    """
    remove_dead_job_folders(env)
    total = Cleaned()
    for found in runs:
        folder, run, root = found.store.folder, found.run, found.root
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
    return total
