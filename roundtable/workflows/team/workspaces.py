"""Where a team's files are: a worktree for each seat, and private refs for the commits that the run uses."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from roundtable.core.folders import remove_tree
from roundtable.landing.repository import ProjectContext
from roundtable.workflows.acceptance import private_workspace
from roundtable.workspace.branch import PREFIX, ref_name
from roundtable.workspace.workspace import Workspace
from roundtable_supervisor.locks import locked


def for_run(project: ProjectContext, run_id: str) -> Workspace:
    """Return the workspace that holds the run's commits.

    It shares the merge queue's repository, which is one of our own if the project is not in git.
    """
    tests, folder = project.workspace, project.root.folder
    return tests.model_copy(
        update={
            "run_id": ref_name(run_id),
            "run_folder": folder.path / run_id,
            "path": folder.workspace(run_id, tests.source.checkout, tests.env),
            "shared_folder": folder.shared(run_id, tests.source.checkout, tests.env),
            "source": tests.source.model_copy(update={"repository": tests.repository}),
        }
    )


def for_seat(project: ProjectContext, run_id: str, seat_id: str) -> Workspace:
    """Return one seat's workspace."""
    return seat_in(for_run(project, run_id), seat_id)


def seat_in(run: Workspace, seat_id: str) -> Workspace:
    """Return one seat's workspace, given the run's."""
    return run.model_copy(
        update={
            "run_id": f"{run.run_id}/{ref_name(seat_id)}",
            "run_folder": run.run_folder / "seats" / seat_id,
            "path": run.path / seat_id,
        }
    )


def left_by(project: ProjectContext, run_id: str) -> list[Workspace]:
    """Return the workspaces of the seats that have worked in this run."""
    notes = for_run(project, run_id).run_folder.glob("seats/*")
    return [for_seat(project, run_id, folder.name) for folder in sorted(notes)]


def remove(run: Workspace, seats: Iterable[Workspace]) -> None:
    """Remove the seats' worktrees and homes. Unfinished edits are saved first."""

    def remove_one(workspace: Workspace) -> None:
        workspace.remove()
        private_workspace.remove_beside(workspace)

    with ThreadPoolExecutor() as pool:  # deleting a large tree takes seconds
        list(pool.map(remove_one, seats))
    remove_tree(run.path)
    run.remove_shared_folder()


def delete_refs(run: Workspace) -> None:
    """Delete the run's private refs, which keep commits for a replay and edits that later turns built on."""
    refs = run.objects.text("for-each-ref", "--format=delete %(refname)", f"refs/{PREFIX}/{run.run_id}/")
    with locked(run.repository):  # deleting takes git's one lock on packed-refs
        run.objects.run("update-ref", "--stdin", stdin=f"{refs}\n".lstrip().encode())
