"""`roundtable run [FILE]`, which runs a pipeline if given a FILE, or else a table run."""

import os
import shlex
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from roundtable.cli.options import (
    DURATION,
    EVERY_TEST,
    allow_test_changes_option,
    environment,
    json_option,
    optional_project_file,
    root_path_option,
)
from roundtable.client import prefork
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.globs import has_wildcard
from roundtable.core.text import one_line, well_formed

_PIPELINE_PARAMS = ("file", "resume", "run_id", "allow_test_changes", "as_json", "verbose")


@click.command()
@optional_project_file
@click.option("--resume", is_flag=True, help="Go on with a run. No finished call is repeated.")
@click.option("--run", "run_id", metavar="ID", help="The run to resume, or a new table run's id.")
@root_path_option
@click.option("--goal", metavar="TEXT", help="Of a new table run.")
@click.option(
    "--auto", is_flag=True, help="The chair plans the goal, and the team works until it is done or stuck."
)
@allow_test_changes_option
@click.option(
    "--headless",
    is_flag=True,
    help="No gateway or UI. Without --auto, one cycle unless --max-iterations is given.",
)
@click.option(
    "--interval", "interval_s", type=DURATION, default="1s", show_default=True, help="Between cycles."
)
@click.option(
    "--retry-backoff",
    "retry_backoff_s",
    type=DURATION,
    default="250ms",
    show_default=True,
    help="After a failed cycle.",
)
@click.option(
    "--max-consecutive-errors",
    type=click.IntRange(1, 2**53),
    default=5,
    show_default=True,
    metavar="N",
    help="Then the run fails.",
)
@click.option(
    "--max-iterations",
    type=click.IntRange(0, 2**53),
    default=0,
    metavar="N",
    help="Cycles. Default: 0, no limit.",
)
@json_option
@click.pass_context
def run(
    context: click.Context,
    /,
    file: Path | None,
    resume: bool,
    run_id: str | None,
    path: Path,
    goal: str | None,
    auto: bool,
    allow_test_changes: list[str],
    headless: bool,
    as_json: bool,
    **pace: Any,
) -> int:
    """Run a pipeline, or a team at the table.

    With FILE, take that project's objective to a tested branch and a report.

    With none, work through a table run until its tasks are done. With --goal and --auto, a team plans them
    and leaves a branch that is ready for a pull request.
    """
    env = environment()
    table_options = [
        option.opts[0]
        for option in context.command.params
        if option.name not in _PIPELINE_PARAMS
        and context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
    ]
    allowed = allow_test_changes
    if not (file or table_options):
        file, allowed = _file_after_a_bare_flag(allowed)
    if file and _looks_like_a_task(file):
        command = f"roundtable do {shlex.quote(one_line(well_formed(str(file)), 200))}"
        raise ConfigError(
            "`run` takes a project file, and there is none of that name", fix=f"for a task, use: {command}"
        )
    if file:
        prefork.launch(prefork.tree.modules_for("pipeline"), env)
        from roundtable.cli.pipeline_run import run_pipeline

        if table_options:
            raise click.UsageError(f"{table_options[0]} is for a table run, which takes no FILE ({file})")
        if run_id and not resume:
            raise click.UsageError("--run names a run to resume; add --resume")
        return run_pipeline(file, env, resume, run_id, allowed, as_json)

    from roundtable.cli.table_run import run_table
    from roundtable.client.launch import RunChanges
    from roundtable.client.launch.table import TableRequest
    from roundtable.views.locate import find_run_to_resume

    if min(pace["interval_s"], pace["retry_backoff_s"]) < 0:
        raise click.UsageError("--interval and --retry-backoff cannot be negative")
    pace["interval_s"] = pace["interval_s"] or 1
    if auto and not (resume or (goal or "").strip()):
        raise click.UsageError("--auto needs --goal TEXT, or --resume")
    changes = RunChanges(allow_test_changes=allowed)
    request = TableRequest(run_id, goal and well_formed(goal), resume, auto, headless, pace, changes)
    root = Root.at(path, env)
    if resume and (found := find_run_to_resume(root, env, run_id)):
        if found.run.kind == "pipeline":
            from roundtable.cli.pipeline_run import resume_pipeline

            if extra := [option for option in table_options if option != "--root"]:
                raise click.UsageError(f"{extra[0]} is for a table run, and {found.run.id} is a pipeline")
            return resume_pipeline(found, env, changes, as_json)
        root = found.root
    return run_table(root, env, request, as_json)


def _looks_like_a_task(file: Path) -> bool:
    words_needed = 4 if file.suffix.lower() in (".yaml", ".yml") else 2  # a task may end with a file's name
    return len(str(file).split()) >= words_needed and not os.path.lexists(file)


def _file_after_a_bare_flag(allowed: list[str]) -> tuple[Path | None, list[str]]:
    """Take FILE back from the flag's values: in `run --allow-test-changes project.yaml`, it is no pattern."""
    for value in allowed:
        if value.lower().endswith((".yaml", ".yml")) and not has_wildcard(value):
            return Path(value), [EVERY_TEST if each == value else each for each in allowed]
    return None, allowed
