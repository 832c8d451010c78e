"""Resuming from the edits of an interrupted turn, which `Workspace.at` has saved as a commit."""

from roundtable.workspace.tree import WorkingTree
from roundtable.workspace.workspace import Workspace


def latest(workspace: Workspace, commit: str) -> str | None:
    """Return the newest saved edits that were made directly on `commit`, or None."""
    git = workspace.objects
    newest_first = sorted(workspace.saved_edits(), key=lambda ref: -int(ref.rpartition("-")[2]))
    return next((git.commit_id(ref) for ref in newest_first if git.commit_id(f"{ref}^") == commit), None)


def restore(workspace: Workspace, tree: WorkingTree) -> None:
    """Put the newest saved edits back into the worktree, as uncommitted changes."""
    if edits := latest(workspace, tree.commit):
        tree.git.run("read-tree", "--reset", "-u", edits)
        tree.git.run("reset", "-q", "--mixed", tree.commit)
