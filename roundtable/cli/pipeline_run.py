"""`roundtable run FILE`: running a pipeline in the foreground."""

from collections.abc import Mapping
from pathlib import Path

from roundtable.cli.follow import follow_run
from roundtable.cli.output import say
from roundtable.cli.trust import asking_for_trust
from roundtable.cli.verdict import show_verdict
from roundtable.client.launch import RunChanges, again, pipeline
from roundtable.journal.records import Run
from roundtable.views.locate import FoundRun
from roundtable.views.stores import index_project_file
from roundtable.workflows.pipeline.inputs import from_file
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
    preflight = PipelinePreflight(from_file(file, env), env, say)
    folder = preflight.folder
    launch = pipeline.prepare(preflight, resume=resume, run_id=run_id, allow_test_changes=allow_test_changes)
    index_project_file(file, folder, env, about=preflight.config.project.repo)
    if isinstance(launch, Run):
        say(f"Run {launch.id} has already succeeded.")
        return show_verdict(folder, launch, project=file, as_json=as_json)
    return follow_run(launch, env, project=file, as_json=as_json)


def resume_pipeline(found: FoundRun, env: Mapping[str, str], changes: RunChanges, as_json: bool) -> int:
    """Resume a pipeline whose project file, if it has one, the user has not named."""
    project = found.project_file or found.root.path
    if found.run.status == "succeeded":
        say(f"Run {found.run.id} has already succeeded.")
        return show_verdict(found.store.folder, found.run, project=project, as_json=as_json)
    launch = asking_for_trust(lambda: again.prepare(found, env, changes, say))
    return follow_run(launch, env, project=project, as_json=as_json)
