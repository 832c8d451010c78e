"""A review's scratch worktrees: one for the tests, and one for each reviewer that reads files."""

from pathlib import Path

from roundtable.core.folders import remove_tree
from roundtable.workspace.workspace import Workspace


def scratch(run: Workspace, name: str) -> Workspace:
    """Return one of the run's workspaces, ready to be created."""
    workspace = _named(run, name)
    workspace.run_folder.mkdir(parents=True, exist_ok=True)
    workspace.initialise()
    return workspace


def remove_all(run: Workspace) -> list[Path]:
    """Remove the run's worktrees, and return their paths. They hold nothing that a resume needs."""
    workspaces = [_named(run, folder.name) for folder in sorted(run.run_folder.glob("scratch/*"))]
    removed = [each.path for each in workspaces if each.path.exists()]
    for workspace in workspaces:
        workspace.remove()
        workspace.release_kept()
    run.remove_shared_folder()
    remove_tree(run.path)
    return removed


def _named(run: Workspace, name: str) -> Workspace:
    place = {"run_folder": run.run_folder / "scratch" / name, "path": run.path / name}
    return run.model_copy(update={"run_id": f"{run.run_id}/{name}", **place})
