"""The edits of a turn that was cut off, from which the next turn at the same work goes on.

`work` names what the turns are for, such as one step. It must be usable as a file's name.
"""

from dataclasses import replace

from roundtable.workspace.branch import copy_changes
from roundtable.workspace.tree import WorkingTree
from roundtable.workspace.workspace import Workspace


def latest(workspace: Workspace, work: str, commit: str) -> str | None:
    """Return a commit that adds to `commit` the edits that the last turn at `work` left, or None if none."""
    git = workspace.objects
    since, edits = (workspace.edits.log.turns_at(work) or [_unrecorded(workspace, work)])[-1]
    if since == edits or not git.commit_id(edits):
        return None
    moved = edits if since == commit else copy_changes(git, since, edits, commit, "Unfinished edits")
    return None if moved == commit else moved


def _unrecorded(workspace: Workspace, work: str) -> tuple[str, str]:
    """Return the newest edits that an earlier release saved on the commit `work`, as `turns_at` would."""
    git = workspace.objects
    newest_first = sorted(workspace.edits.saved_refs(), key=lambda ref: -int(ref.rpartition("-")[2]))
    found = (git.commit_id(ref) for ref in newest_first if git.commit_id(f"{ref}^") == work)
    return work, next(found, None) or work


def save_after_crash(workspace: Workspace, work: str, commit: str) -> None:
    """Save the edits that are still in the worktree because a turn at `work` was killed."""
    if workspace.edits.work_under_way == work and workspace.exists:
        with workspace.at(commit):
            pass


def restore(workspace: Workspace, tree: WorkingTree, work: str) -> WorkingTree:
    """Put the edits that the last turn at `work` left back into the worktree, as uncommitted changes."""
    if not (edits := latest(workspace, work, tree.commit)):
        return tree
    tree.git.run("read-tree", "--reset", "-u", edits)
    tree.git.run("reset", "-q", "--mixed", tree.commit)
    return replace(tree, kept=None)


def unused(workspace: Workspace) -> list[str]:
    """Return the refs of the saved edits that no later turn has gone on from."""
    used = workspace.edits.log.superseded()
    return [ref for ref in workspace.edits.saved_refs() if workspace.objects.commit_id(ref) not in used]
