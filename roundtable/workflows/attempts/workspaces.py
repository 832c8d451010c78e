"""Where attempts are: a workspace for each while it works, and a ref afterwards."""

from pathlib import Path

from roundtable.core.folders import remove_tree
from roundtable.providers.turn import Turn
from roundtable.workspace.branch import ref_name
from roundtable.workspace.workspace import Workspace

ATTEMPT_REFS = "refs/roundtable-attempts"


def for_attempt(author: Workspace, number: int) -> Workspace:
    """Return the workspace of one attempt, given that of its seat."""
    return author.model_copy(
        update={
            "run_id": f"{author.run_id}/attempt-{number}",
            "run_folder": author.run_folder / "attempts" / str(number),
            "path": _folder(author) / str(number) / "workspace",
            "source": author.source.model_copy(update={"repository": author.repository}),
        }
    )


def with_own_home(turn: Turn, workspace: Workspace) -> Turn:
    """Return a request whose CLI keeps its sessions beside an attempt's workspace."""
    return turn.model_copy(update={"home": turn.home and workspace.path.with_name("home")})


def remove_attempts(author: Workspace) -> list[Workspace]:
    """Remove the workspaces of a seat's attempts, after saving unfinished edits. Return those removed."""
    numbers = sorted(int(folder.name) for folder in author.run_folder.glob("attempts/[0-9]"))
    left = [each for number in numbers if (each := for_attempt(author, number)).path.parent.exists()]
    for workspace in left:
        workspace.remove()
    remove_tree(_folder(author))
    return left


def keep_as_ref(workspace: Workspace, commit: str, *names: str) -> str:
    """Give a commit a ref that outlasts the run, and return the ref. `names` begin with the run's id."""
    ref = "/".join([ATTEMPT_REFS, *map(ref_name, names)])
    workspace.objects.run("update-ref", ref, commit)
    return ref


def _folder(author: Workspace) -> Path:
    return author.path.with_name(f"{author.path.name}.attempts")
