"""Where a team's files lie: a worktree for each seat, and private refs for the commits that the run names."""

from collections.abc import Iterable

from roundtable.landing.repository import ProjectContext
from roundtable.workspace.branch import PREFIX, ref_name
from roundtable.workspace.tree import remove_tree
from roundtable.workspace.workspace import Workspace
from roundtable_supervisor.locks import locked


def of_the_run(layout: ProjectContext, run_id: str) -> Workspace:
    """A project that git does not know has its commits in the repository of the table's tests."""
    bench, folder = layout.workspace, layout.root.folder
    return bench.model_copy(
        update={
            "run_id": ref_name(run_id),
            "run_folder": folder.path / run_id,
            "path": folder.workspace(run_id, bench.source.checkout, bench.env),
            "source": bench.source.model_copy(update={"repository": bench.repository}),
        }
    )


def of_a_seat(layout: ProjectContext, run_id: str, seat_id: str) -> Workspace:
    run = of_the_run(layout, run_id)
    return run.model_copy(
        update={
            "run_id": f"{run.run_id}/{ref_name(seat_id)}",
            "run_folder": run.run_folder / "seats" / seat_id,
            "path": run.path / seat_id,
        }
    )


def left_by(layout: ProjectContext, run_id: str) -> list[Workspace]:
    notes = of_the_run(layout, run_id).run_folder.glob("seats/*")
    return [of_a_seat(layout, run_id, folder.name) for folder in sorted(notes)]


def clear_away(run: Workspace, seats: Iterable[Workspace]) -> None:
    """Unfinished edits are saved first. The seats' homes go too."""
    for workspace in seats:
        workspace.remove()
        remove_tree(workspace.run_folder / "sessions")
    remove_tree(run.path)


def let_go(run: Workspace) -> None:
    """Of every commit that was kept for a replay, and of the edits that later turns went on from."""
    refs = run.objects.text("for-each-ref", "--format=delete %(refname)", f"refs/{PREFIX}/{run.run_id}/")
    with locked(run.repository):  # deleting takes git's one lock on packed-refs
        run.objects.run("update-ref", "--stdin", stdin=f"{refs}\n".lstrip().encode())
