"""`roundtable run FILE`: running a pipeline in the foreground."""

from collections.abc import Mapping
from pathlib import Path

from roundtable.cli.output import say, show_json
from roundtable.cli.progress import Progress
from roundtable.cli.verdict import show_verdict
from roundtable.client.follower import RunFollower, client_for
from roundtable.client.launch import pipeline
from roundtable.core.errors import InputChanged, Interrupted
from roundtable.core.escape import escape_controls
from roundtable.journal.records import Run
from roundtable.views.runs import run_summary
from roundtable.views.store import Store
from roundtable.workflows.pipeline.preflight import PipelinePreflight


def run_pipeline(
    file: Path,
    env: Mapping[str, str],
    resume: bool,
    run_id: str | None,
    allow_test_changes: list[str],
    as_json: bool,
) -> int:
    """Start or resume a project file's run, show its progress and its verdict, and return the exit status."""
    preflight = PipelinePreflight(file, env, say)
    folder = preflight.folder
    launch = pipeline.prepare(preflight, resume=resume, run_id=run_id, allow_test_changes=allow_test_changes)
    if isinstance(launch, Run):
        say(f"Run {launch.id} has already succeeded.")
        return show_verdict(folder, launch, project=file, as_json=as_json)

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
        return show_verdict(folder, run, project=file, as_json=as_json)
