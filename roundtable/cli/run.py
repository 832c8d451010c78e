"""`roundtable run [FILE]`, which runs a pipeline if given a FILE, or else a table run."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from roundtable.cli.options import DURATION, environment, json_option, optional_project_file, root_path_option
from roundtable.client import prefork
from roundtable.config.root import Root
from roundtable.core.text import well_formed

_PIPELINE_PARAMS = ("file", "resume", "run_id", "as_json")


@click.command()
@optional_project_file
@click.option("--resume", is_flag=True, help="Go on with a run. No finished call is repeated.")
@click.option("--run", "run_id", metavar="ID", help="The run to resume, or a new table run's id.")
@root_path_option
@click.option("--goal", metavar="TEXT", help="Of a new table run.")
@click.option(
    "--auto", is_flag=True, help="The chair plans the goal, and the team works until it is done or stuck."
)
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
    if file:
        prefork.launch(prefork.tree.modules_for("pipeline"), env)
        from roundtable.cli.pipeline_run import run_pipeline

        for option in context.command.params:
            given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
            if given and option.name not in _PIPELINE_PARAMS:
                raise click.UsageError(f"{option.opts[0]} is for a table run, which takes no FILE ({file})")
        if run_id and not resume:
            raise click.UsageError("--run names a run to resume; add --resume")
        return run_pipeline(file, env, resume, run_id, as_json)

    from roundtable.cli.table_run import run_table
    from roundtable.client.launch.table import TableRequest

    if min(pace["interval_s"], pace["retry_backoff_s"]) < 0:
        raise click.UsageError("--interval and --retry-backoff cannot be negative")
    pace["interval_s"] = pace["interval_s"] or 1
    if auto and not (resume or (goal or "").strip()):
        raise click.UsageError("--auto needs --goal TEXT, or --resume")
    request = TableRequest(run_id, goal and well_formed(goal), resume, auto, headless, pace)
    return run_table(Root.at(path, env), env, request, as_json)
