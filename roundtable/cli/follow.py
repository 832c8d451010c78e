"""Following a pipeline or an unattended team in the foreground, up to its verdict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from roundtable.cli.output import say, show_json
from roundtable.cli.progress import Progress
from roundtable.cli.verdict import show_verdict
from roundtable.client.follower import RunFollower, client_for
from roundtable.client.launch import Launch
from roundtable.core.errors import InputChanged, Interrupted
from roundtable.core.escape import escape_controls
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.runs import run_summary
from roundtable.views.store import Store


class Finish(Protocol):
    """What a command does once its run has stopped. It returns the exit status."""

    def __call__(self, folder: ProjectFolder, run: Run, *, project: Path, as_json: bool) -> int: ...


def follow_run(
    launch: Launch, env: Mapping[str, str], *, project: Path, as_json: bool, finish: Finish = show_verdict
) -> int:
    """Start a run, show its progress and its verdict, and return the exit status.

    `project` is the run's project file, or else its root's folder.
    """
    folder = launch.spec.folder
    if root := launch.spec.table_root:
        from roundtable.cli.table_run import follow_team

        return follow_team(root, env, launch, as_json, finish)

    progress = Progress(Store(folder), launch.spec.run_id)
    with RunFollower(launch, env, client_for(launch.spec, env), progress) as follower:
        with follower.following():
            follower.wait()
        if not (run := follower.run()):
            return Interrupted.exit_status
        if progress.refusal:
            if as_json:
                show_json(run_summary(Store(folder), run).as_json() | {"problems": [progress.refusal]})
            say(f"error: {escape_controls(progress.refusal)}")
            return InputChanged.exit_status
        return conclude(folder, run, env, project=project, as_json=as_json, finish=finish)


def conclude(
    folder: ProjectFolder, run: Run, env: Mapping[str, str], *, project: Path, as_json: bool, finish: Finish
) -> int:
    """Show the verdict of a run that has stopped, and return the exit status.

    If it waits with a plan and there is a terminal, first ask the user, and follow what they decide.
    """
    if run.status == "waiting":
        from roundtable.cli.plan_approval import ask_about_plan, is_to_be_asked  # slow to import

        if is_to_be_asked(run) and (launch := ask_about_plan(folder, run, project, env)):
            return follow_run(launch, env, project=project, as_json=as_json, finish=finish)
    return finish(folder, run, project=project, as_json=as_json)
