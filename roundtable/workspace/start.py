"""Choosing the commit that a run starts from."""

from roundtable.config.schema import Project
from roundtable.errors import ConfigError
from roundtable.text import listing
from roundtable.workspace.excludes import is_among
from roundtable.workspace.source import uncommitted_paths
from roundtable.workspace.workspace import Workspace, add_everything


def starting_commit(workspace: Workspace, project: Project) -> tuple[str, list[str]]:
    """The commit, and warnings of what it lacks."""
    source, objects = workspace.source, workspace.objects
    if source.checkout is None:
        return objects.commit(objects.text("mktree"), None, "Empty project"), []
    if source.repository is None:
        return _snapshot(workspace, None, "Project files"), []
    commit = workspace.checkout.commit_id(project.base_ref or "HEAD")
    if commit is None:
        raise ConfigError(f"there is no branch or commit `{project.base_ref}` in {source.checkout}")
    if project.include_uncommitted or project.read_in_place:
        return _snapshot(workspace, commit, "Uncommitted work from the checkout"), []
    if commit != workspace.checkout.commit_id("HEAD"):
        return commit, []
    left_out = [
        path for path in uncommitted_paths(workspace.checkout) if not is_among(path, workspace.borrowed)
    ]
    advice = "Commit them, or set include_uncommitted: true"
    warning = f"the workspace lacks your uncommitted changes to {listing(left_out)}. {advice}"
    return commit, [warning] if left_out else []


def _snapshot(workspace: Workspace, parent: str | None, message: str) -> str:
    with workspace.checkout.scratch_index(parent) as git:
        return git.commit(add_everything(git, parent, workspace.borrowed), parent, message)
