"""Choosing the commit that a run starts from."""

import shutil

from roundtable.config.schema import Project
from roundtable.core.errors import ConfigError
from roundtable.core.text import listing
from roundtable.workspace.excludes import is_among, is_cache
from roundtable.workspace.git import display_path
from roundtable.workspace.source import uncommitted_paths
from roundtable.workspace.tree import add_everything, edited_files, new_files
from roundtable.workspace.unstorable import unstorable_files
from roundtable.workspace.untracked import Untracked
from roundtable.workspace.workspace import Workspace


def snapshot_checkout(workspace: Workspace) -> str:
    """Commit the user's files as they are now, including uncommitted work, and return the commit."""
    head = workspace.checkout.commit_id("HEAD") if workspace.source.repository else None
    return _snapshot(workspace, head, "The checkout, with its uncommitted work")[0]


def starting_commit(workspace: Workspace, project: Project) -> tuple[str, list[str]]:
    """Return the commit that a run starts from, and warnings about the user's files that it lacks."""
    source, objects = workspace.source, workspace.objects
    if source.checkout is None:
        return objects.commit(objects.text("mktree"), None, "Empty project"), []
    if source.repository is None:
        snapshot, warnings = _snapshot(workspace, None, "Project files")
        return snapshot, warnings + _ignored_file_warnings(workspace)
    commit = workspace.checkout.commit_id(project.base_ref or "HEAD")
    if commit is None:
        raise ConfigError(f"there is no branch or commit `{project.base_ref}` in {source.checkout}")
    if project.include_uncommitted or project.read_in_place:
        return _snapshot(workspace, commit, "Uncommitted work from the checkout")
    if commit != workspace.checkout.commit_id("HEAD"):
        return commit, []
    left_out = [
        path for path in uncommitted_paths(workspace.checkout) if not is_among(path, workspace.borrowed)
    ]
    advice = "Commit them, or set include_uncommitted: true (with `do`, add --include-uncommitted)"
    warning = f"the workspace lacks your uncommitted changes to {listing(left_out)}. {advice}"
    return commit, [warning] if left_out else []


def _snapshot(workspace: Workspace, parent: str | None, message: str) -> tuple[str, list[str]]:
    """Commit the user's files. Return the commit, and a warning if a filter has kept any out."""
    users_index = workspace.checkout.cwd / workspace.checkout.text("rev-parse", "--git-path", "index")
    from_their_index = parent and users_index.exists()  # it knows which files a sparse checkout leaves out
    with workspace.checkout.scratch_index(None if from_their_index else parent) as git:
        if from_their_index:
            shutil.copy2(users_index, git.env["GIT_INDEX_FILE"])
        unstorable = unstorable_files(git, new_files(git) + edited_files(git))
        commit = git.commit(add_everything(git, parent, workspace.borrowed, unstorable), parent, message)
    errors = {display_path(path): error for path, error in unstorable.items() if error}
    lacks = f"the workspace lacks your uncommitted changes to {listing(errors)}"
    return commit, [f"{lacks}: {error}" for error in errors.values()][:1]


def _ignored_file_warnings(workspace: Workspace) -> list[str]:
    def matters(path: str) -> bool:
        holds_runs = workspace.run_folder.is_relative_to(workspace.checkout.cwd / path.partition("/")[0])
        return not (holds_runs or is_cache(path) or is_among(path.rstrip("/"), workspace.borrowed))

    paths = [display_path(path) for path in Untracked.find(workspace.checkout).ignored() if matters(path)]
    return [f"ignored files were not copied: {listing(paths)}. If they are needed, use copy_files"] * bool(
        paths
    )
