"""Going on from the edits of a turn that was cut off, which `Workspace.at` has saved."""

from roundtable.workspace.tree import WorkingTree
from roundtable.workspace.workspace import Workspace


def latest(workspace: Workspace, commit: str) -> str | None:
    """Of those that were made on this very commit."""
    git = workspace.objects
    newest_first = sorted(workspace.saved_edits(), key=lambda ref: -int(ref.rpartition("-")[2]))
    return next((git.commit_id(ref) for ref in newest_first if git.commit_id(f"{ref}^") == commit), None)


def restore(workspace: Workspace, tree: WorkingTree) -> None:
    if edits := latest(workspace, tree.commit):
        tree.git.run("read-tree", "--reset", "-u", edits)
        tree.git.run("reset", "-q", "--mixed", tree.commit)
