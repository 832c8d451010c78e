"""`roundtable runs`, `report` and `audit`: they only read, so they need no supervisor."""

import json
import sys
import time
from pathlib import Path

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
from roundtable.config.load import project_folder
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.files import write_atomically
from roundtable.core.text import printable
from roundtable.journal.history import named_run
from roundtable.journal.records import model_calls
from roundtable.reports import markdown_report
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.runs import run_history, run_summary
from roundtable.views.store import Store

run_option = click.option("--run", "run_id", metavar="ID", help="Default: the newest run.")


def store_of(file: Path | None, root: Root) -> Store:
    return Store(ProjectFolder(project_folder(file, environment())) if file else root.folder)


@click.command()
@optional_project_file
@root_option
@json_option
def runs(file: Path | None, root: Root, as_json: bool) -> None:
    """List the runs of a project FILE, or else of the root, newest first."""
    history = run_history(store_of(file, root))
    if as_json:
        show_json([summary.as_json() for _, summary in history])
    elif history:
        rows = [
            [
                run.id,
                summary.status,
                str(run.spend.total.calls),
                f"{run.spend.total.tokens:,}",
                run.spend.total.cost,
                summary.branch or "-",
            ]
            for run, summary in history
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
    store = store_of(file, root)
    folder = store.folder
    run = named_run(folder, run_id)
    if as_html:
        from roundtable.reports.html import html_report

        if not output and sys.stdout.isatty():
            output = folder.report(run.id).with_suffix(".html")
        project = file.resolve().parent if file else root.path
        _deliver(html_report(folder, run, project, environment()), output)
        return
    text = markdown_report(store, run)
    if as_json:
        show_json(run_summary(store, run).as_json(in_full=True) | {"markdown": text})
    elif output:
        _deliver(printable(text), output)
    else:
        show(text.rstrip("\n"))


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
    folder = store_of(file, root).folder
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
