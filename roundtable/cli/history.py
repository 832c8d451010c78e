"""`roundtable runs`, `report` and `audit`: they only read, so they need no supervisor."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import click

from roundtable.cli.common import (
    environment,
    json_option,
    nearby,
    optional_project_file,
    root_option,
    say,
    show,
    show_json,
    table,
)
from roundtable.cli.verdict import summary
from roundtable.config.load import project_folder
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.files import write_atomically
from roundtable.core.text import printable
from roundtable.journal.budget import Spend, spend
from roundtable.journal.history import named_run, runs_in
from roundtable.journal.records import Run, model_calls
from roundtable.reports import team
from roundtable.reports.debate import report_of
from roundtable.reports.pipeline import report_text
from roundtable.reports.templates import REPORTS
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.table import runs as table_runs
from roundtable.table import tasks
from roundtable.workflows.debate.lookup import named_debate, result_of

run_option = click.option("--run", "run_id", metavar="ID", help="Default: the newest run.")


def store_of(file: Path | None, root: Root) -> ProjectFolder:
    return ProjectFolder(project_folder(file, environment())) if file else root.folder


def _summary(folder: ProjectFolder, run: Run, spent: Spend, with_turns: bool = False) -> dict[str, Any]:
    if run.kind == "pipeline":
        return summary(folder, run, spent)
    if run.kind == "team":
        return team.load(folder, Reader(folder.database), run).summary()
    if run.kind == "table":
        with Reader(folder.database).snapshot() as db:
            return table_runs.summary(table_runs.named_table_run(db, run.id))
    debate = named_debate(folder, run.id)
    return {"run_id": run.id, "kind": run.kind} | result_of(folder, debate, with_turns=with_turns)


def _branch(folder: ProjectFolder, reader: Reader, run: Run) -> str | None:
    """A team's has a name from the start, and exists once something has landed."""
    return team.load(folder, reader, run).branch if run.kind == "team" else run.facts.get("branch")


@click.command()
@optional_project_file
@root_option
@json_option
def runs(file: Path | None, root: Root, as_json: bool) -> None:
    """List the runs of a project FILE, or else of the root, newest first."""
    folder = store_of(file, root)
    listed, reader = [], Reader(folder.database)
    for run in runs_in(folder):
        with reader.snapshot() as db:
            listed.append((run, spend(db, run.id)))
    if as_json:
        show_json([_summary(folder, run, spent) for run, spent in listed])
    elif listed:
        rows = [
            [
                run.id,
                "active" if run.is_at_a_table and run.status == "running" else run.status,
                str(spent.calls),
                f"{spent.tokens:,}",
                spent.cost,
                _branch(folder, reader, run) or "-",
            ]
            for run, spent in listed
        ]
        show(table([["RUN", "STATUS", "CALLS", "TOKENS", "COST", "BRANCH"], *rows]))
    else:
        say("No runs yet.")


@click.command()
@optional_project_file
@root_option
@run_option
@click.option("--html", "as_html", is_flag=True, help="As one page to share. At a terminal, saved to a file.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, readable=False, path_type=Path),
    metavar="FILE",
    help="Save it there, and print that path. - is stdout.",
)
@json_option
def report(
    file: Path | None, root: Root, run_id: str | None, as_html: bool, output: Path | None, as_json: bool
) -> None:
    """Print a run's report, or make a page of it to share."""
    if as_json and (as_html or output):
        raise click.UsageError("--json goes with neither --html nor --output")
    folder = store_of(file, root)
    run, reader = named_run(folder, run_id), Reader(folder.database)
    if as_html:
        from roundtable.reports.html import html_report

        if not output and sys.stdout.isatty():
            output = folder.report(run.id).with_suffix(".html")
        project = file.resolve().parent if file else root.path
        _deliver(html_report(folder, run, project, environment()), output)
        return
    text = _markdown(folder, reader, run)
    if as_json:
        with reader.snapshot() as db:
            show_json(_summary(folder, run, spend(db, run.id), with_turns=True) | {"markdown": text})
    elif output:
        _deliver(printable(text), output)
    else:
        show(text.rstrip("\n"))


def _markdown(folder: ProjectFolder, reader: Reader, run: Run) -> str:
    if run.kind == "team":
        return team.load(folder, reader, run).text()
    if run.kind == "table":
        with reader.snapshot() as db:
            record, listed = table_runs.named_table_run(db, run.id), tasks.listed(db, {"run_id": run.id}, -1)
        return REPORTS.text("table.md", run=record, tasks=listed)
    if run.kind == "debate":
        return report_of(folder, named_debate(folder, run.id))
    return report_text(reader, run)


def _deliver(text: str, output: Path | None) -> None:
    if output is None or output == Path("-"):
        click.echo(text.encode(), nl=False)  # UTF-8, whatever the locale
    elif output.exists() and not output.is_file():  # a pipe or a device, which must not be replaced
        output.write_bytes(text.encode())
    else:
        try:
            write_atomically({output: text})
        except OSError as error:
            raise RoundtableError(f"cannot write {output}: {error.strerror}") from None
        show(str(nearby(output)))


@click.command()
@optional_project_file
@root_option
@run_option
@json_option
def audit(file: Path | None, root: Root, run_id: str | None, as_json: bool) -> None:
    """Print every prompt and reply of a run, failed attempts too."""
    folder = store_of(file, root)
    run = named_run(folder, run_id)
    with Reader(folder.database).snapshot() as db:
        calls = [(call, call.prompt_text(db), call.reply_text(db)) for call in model_calls(db, run.id)]
    if as_json:
        hidden = {"input_hash", "written_off"}
        show_json(
            [
                call.model_dump(exclude=hidden) | {"prompt": asked, "reply": said}
                for call, asked, said in calls
            ]
        )
        return
    for call, asked, said in calls:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(call.began_at))
        who = f"{call.seat} on {call.provider} ({call.model or 'default model'})"
        tools = "".join(f"--- tool: {json.dumps(tool)}\n" for tool in call.result.get("tools", ()))
        show(f"=== {when} {call.name}, attempt {call.attempt}: {who}\n--- prompt\n{asked}")
        show(f"{tools}--- reply ({call.outcome})\n{said}\n")
