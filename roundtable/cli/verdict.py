"""How a run ended, and the next command to type."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from roundtable.cli.common import nearby, say, show, show_json
from roundtable.core.errors import Interrupted
from roundtable.core.text import listing, one_line, plural, printable
from roundtable.journal.budget import Spend, bill, spend
from roundtable.journal.records import Run
from roundtable.reports.pipeline import next_commands, why_it_succeeded
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workspace.branch import diffstat

if TYPE_CHECKING:  # a pipeline does without the team
    from roundtable.reports.team import TeamReport

_COLOURS = {"succeeded": "green", "failed": "red"}


def show_verdict(file: Path, folder: ProjectFolder, run: Run, as_json: bool) -> int:
    """Returns the exit status."""
    facts = Facts.model_validate(run.facts)
    with Reader(folder.database).snapshot() as db:
        spent = spend(db, run.id)
    for problem in facts.problems:
        say(f"{'halted' if run.halted_by else 'error'}: {problem}")
    if as_json:
        show_json(summary(folder, run, spent))
    else:
        headline = f"{run.status.capitalize()}: {_gist(run, facts)}"
        click.secho(f"\n{printable(headline)}", fg=_COLOURS.get(run.status, "yellow"), bold=True)
        for label, value in _details(file, folder, run, facts, spent):
            show(f"  {label:<7} {value}")
    return Interrupted.exit_status if run.exit_status is None else run.exit_status


def show_the_morning(morning: "TeamReport", as_json: bool) -> None:
    """Of a team's run."""
    run, report = morning.run, morning.folder.report(morning.run.id)
    for problem in run.facts.get("problems", []):
        say(f"{'error' if morning.outcome == 'failed' else morning.outcome}: {problem}")
    if as_json:
        for item in morning.left:
            say(f"not landed: {one_line(item.task['title'], 100)}: {one_line(item.why_not)}")
        show_json(morning.summary())
        return
    total = len(morning.landed) + len(morning.left)
    headline = f"{morning.outcome.capitalize()}: {len(morning.landed)} of {plural(total, 'task')} landed"
    click.secho(f"\n{headline}", fg=_COLOURS.get(run.status, "yellow"), bold=True)
    for item in morning.landed:
        show(f"  ✓ {one_line(item.task['title'], 100)}")
    for item in morning.left:
        show(f"  ✗ {one_line(item.task['title'], 100)}: {one_line(item.why_not)}")
    rows = [("run", run.id), ("branch", morning.branch), ("spent", morning.bill)]
    rows += [("report", str(nearby(report)))] if report.exists() else []
    commands = morning.to_open_a_pull_request + morning.to_go_on
    for label, value in rows + [("" if index else "next", command) for index, command in enumerate(commands)]:
        if value:
            show(f"  {label:<7} {value}")


def summary(folder: ProjectFolder, run: Run, spent: Spend) -> dict[str, Any]:
    facts, report = Facts.model_validate(run.facts), folder.report(run.id)
    return {
        "run_id": run.id,
        "status": run.status,
        "branch": facts.branch,
        "workspace": facts.workspace.path if facts.workspace.path.exists() else None,
        "report": report if report.exists() else None,
        "calls": spent.calls,
        "halted_by": run.halted_by,
        "tokens": spent.tokens,
        "cost_usd": spent.known_cost_usd,
        "cost_partly_unknown": spent.unpriced_calls > 0,
        "problems": facts.problems,
    }


def _gist(run: Run, facts: Facts) -> str:
    if run.status != "succeeded":
        return (
            one_line(facts.problems[0].partition("\n")[0].rstrip(":"), 120)
            if facts.problems
            else "the run can be resumed"
        )
    return why_it_succeeded(facts)


def _details(
    file: Path, folder: ProjectFolder, run: Run, facts: Facts, spent: Spend
) -> list[tuple[str, str]]:
    rows = []
    if facts.branch:
        rows.append(("branch", f"{facts.branch} ({diffstat(facts.files)})"))
    if tests := facts.tests:
        rows.append(("tests", f"{tests.counts} (before: {facts.baseline})"))
        for label, names in (
            ("gone", tests.vanished),
            ("skipped", tests.newly_skipped),
            ("flaky", tests.flaky),
        ):
            rows += [(label, listing(names, 5))] if names else []
    rows += [("saved", f"unfinished edits, as {ref}") for ref in facts.recovered]
    rows.append(("spent", bill(run, spent)))
    if folder.report(run.id).exists():
        rows.append(("report", str(nearby(folder.report(run.id)))))
    project = shlex.quote(str(file))
    if run.status in ("halted", "interrupted"):
        first = f"raise budget.{run.halted_by}, then: " if run.halted_by not in (None, "usage_limit") else ""
        commands = [f"{first}roundtable run {project} --resume --run {run.id}"]
    elif run.status == "succeeded" and facts.branch:
        commands = next_commands(facts, Path.cwd())
    else:
        commands = [f"roundtable report {project} --run {run.id}"]
    return rows + [("" if index else "next", command) for index, command in enumerate(commands)]
