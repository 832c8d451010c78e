"""Printing how a run ended, and the next command to type.

Each printer imports its own view, so that a debate does not load the team's code, nor a team the debate's.
"""

import os
import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import click

from roundtable.cli.output import say, short_path, show, show_json, show_rows
from roundtable.core.errors import Interrupted
from roundtable.core.text import listing, one_line, plural, printable
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.runs import RunView, run_summary, run_view
from roundtable.views.store import Store

_COLOURS = {"succeeded": "green", "failed": "red"}


@dataclass(frozen=True)
class _Request:
    store: Store
    run: Run
    project: Path
    as_json: bool


def show_verdict(folder: ProjectFolder, run: Run, *, project: Path, as_json: bool) -> int:
    """Print how a run of any kind ended, and return the exit status for the command.

    `project` is the pipeline's project file or else the root's folder. The suggested commands name it.
    """
    _PRINTERS.get(run.kind, _show_generic)(_Request(Store(folder), run, project, as_json))
    if run.exit_status is not None:
        return run.exit_status
    return 0 if run.is_at_a_table else Interrupted.exit_status  # a table run may be left active


def _show_pipeline(request: _Request) -> None:
    from roundtable.views.pipelines import pipeline_view

    pipeline = pipeline_view(request.store, request.run)
    run, facts = pipeline.run, pipeline.facts
    _say_problems(run, "halted" if run.halted_by else "error")
    if request.as_json:
        show_json(run_summary(request.store, request.run).as_json())
        return
    if run.status == "succeeded":
        reason = pipeline.why_it_succeeded
    elif run.problems:
        reason = one_line(run.problems[0].partition("\n")[0].rstrip(":"), 120)
    else:
        reason = "the run can be resumed"
    _show_headline(run, f"{run.status.capitalize()}: {reason}")

    details = [("branch", facts.branch and f"{facts.branch} ({pipeline.change_size})")]
    if tests := facts.tests:
        details += [
            ("tests", f"{tests.counts} (before: {facts.baseline})"),
            ("gone", listing(tests.vanished, 5)),
            ("skipped", listing(tests.newly_skipped, 5)),
            ("flaky", listing(tests.flaky, 5)),
        ]
    details += [("saved", f"unfinished edits, as {ref}") for ref in facts.recovered]
    project = shlex.quote(str(request.project))
    if run.status in ("halted", "interrupted"):
        commands = [f"{_cap_hint(run)}roundtable run {project} --resume --run {run.id}"]
    elif run.status == "succeeded" and facts.branch:
        commands = pipeline.branch_commands(Path.cwd())
    else:
        commands = [f"roundtable report {project} --run {run.id}"]
    _show_details(run, details, commands)


def _show_team(request: _Request) -> None:
    from roundtable.views.teams import team_view

    team = team_view(request.store, request.run)
    run, result = team.run, team.result
    _say_problems(run, result.outcome)
    not_landed = [f"{one_line(task.title, 100)}: {one_line(task.problem)}" for task in result.not_landed]
    if request.as_json:
        for line in not_landed:
            say(f"not landed: {line}")
        show_json(run_summary(request.store, request.run).as_json())
        return
    landed = f"{len(result.landed)} of {plural(len(result.tasks), 'task')} landed"
    _show_headline(run, f"{result.outcome.capitalize()}: {landed}")
    for task in result.landed:
        show(f"  ✓ {one_line(task.title, 100)}")
    for line in not_landed:
        show(f"  ✗ {line}")
    _show_details(run, [("run", run.id), ("branch", result.branch)], result.next_commands)


def _show_debate(request: _Request) -> None:
    from roundtable.views.debates import debate_summary, debate_view

    debate, summary = debate_view(request.store, request.run), debate_summary(request.store, request.run)
    run = debate.run
    _say_problems(run, run.status)
    try:
        if request.as_json:
            show_json(summary.as_result(with_turns=True))
        elif summary.summary:
            click.secho("── Summary", bold=True)
            show(f"{summary.summary}\n")
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python would flush again at exit, and fail
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    say(f"{debate.status_line} · {run.spend.in_words}")
    if summary.summary_path:
        say(f"  saved   {short_path(summary.summary_path)}")
    root = "" if request.project == Path.cwd() else f" --root {shlex.quote(str(short_path(request.project)))}"
    if run.status == "succeeded":
        say(f"  next    roundtable debate PROMPT --extend {run.id}{root}")
    else:
        say(f"  next    {_cap_hint(run)}roundtable debate --resume {run.id}{root}")


def _show_table_run(request: _Request) -> None:
    run, summary = run_view(request.store, request.run), run_summary(request.store, request.run)
    _say_problems(run, summary.status)
    if request.as_json:
        show_json(summary.as_json())
    else:
        show_rows([["RUN", run.id, summary.status, run.goal]])


def _show_generic(request: _Request) -> None:
    run, summary = run_view(request.store, request.run), run_summary(request.store, request.run)
    _say_problems(run, run.status)
    if request.as_json:
        show_json(summary.as_json())
    else:
        _show_headline(run, run.status.capitalize())
        _show_details(run, [("run", run.id), ("branch", summary.branch)], [])


_PRINTERS: dict[str, Callable[[_Request], None]] = {
    "pipeline": _show_pipeline,
    "team": _show_team,
    "debate": _show_debate,
    "table": _show_table_run,
}


def _say_problems(run: RunView, outcome: str) -> None:
    for problem in run.problems:
        say(f"{'error' if outcome == 'failed' else outcome}: {problem}")


def _show_headline(run: RunView, headline: str) -> None:
    click.secho(f"\n{printable(headline)}", fg=_COLOURS.get(run.status, "yellow"), bold=True)


def _show_details(run: RunView, details: Iterable[tuple[str, str | None]], commands: list[str]) -> None:
    """Print the details that are not empty, then the spend, the report's path and the next commands."""
    rows = [
        *details,
        ("spent", run.spend.in_words),
        ("report", str(short_path(run.report)) if run.report else ""),
    ]
    rows += [("" if index else "next", command) for index, command in enumerate(commands)]
    for label, value in rows:
        if value:
            show(f"  {label:<7} {value}")


def _cap_hint(run: RunView) -> str:
    return f"raise budget.{run.cap_to_raise}, then: " if run.cap_to_raise else ""
