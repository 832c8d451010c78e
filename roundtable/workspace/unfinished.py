"""Going on from the edits of a turn that was cut off, which `Workspace.at` has saved."""

from roundtable.workspace.tree import WorkingTree
from roundtable.workspace.workspace import Workspace


def take_up(workspace: Workspace, tree: WorkingTree) -> None:
    """Put back the latest that were made on this very commit, if there are any."""
    newest_first = sorted(workspace.saved_edits(), key=lambda ref: -int(ref.rpartition("-")[2]))
    if edits := next((ref for ref in newest_first if tree.git.commit_id(f"{ref}^") == tree.commit), None):
        tree.git.run("read-tree", "--reset", "-u", edits)
        tree.git.run("reset", "-q", "--mixed", tree.commit)
