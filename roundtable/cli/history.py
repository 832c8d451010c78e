"""The commands `runs`, `report` and `audit`. They only read, so they need no supervisor."""

import json
import sys
import time
from pathlib import Path

import click

from roundtable.cli.options import environment, json_option, optional_project_file, root_option
from roundtable.cli.output import format_table, say, short_path, show, show_json
from roundtable.config.load import project_folder
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.files import write_atomically
from roundtable.core.os_errors import fix_for
from roundtable.reports import markdown_report
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.runs import all_summaries, find_named_run, run_history, run_summary
from roundtable.views.steps import audited_calls
from roundtable.views.store import Store

run_option = click.option("--run", "run_id", metavar="ID", help="Default: the newest run.")


def store_of(file: Path | None, root: Root) -> Store:
    """Return the store of a project file, or else the root's."""
    return Store(ProjectFolder(project_folder(file, environment()))) if file else Store.of(root)


@click.command()
@optional_project_file
@root_option
@json_option
def runs(file: Path | None, root: Root, as_json: bool) -> None:
    """List the runs of a project FILE, or else of the root, newest first."""
    store = store_of(file, root)
    if as_json:
        show_json([summary.as_json() for summary in all_summaries(store)])
    elif history := run_history(store):
        rows = [
            [
                run.id,
                run.status,
                str(run.spent.calls),
                f"{run.spent.tokens:,}",
                run.spent.cost,
                run.branch or "-",
                run.caveats,
            ]
            for run in history
        ]
        note = "NOTE" if any(run.caveats for run in history) else ""
        show(format_table([["RUN", "STATUS", "CALLS", "TOKENS", "COST", "BRANCH", note], *rows]))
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
    run = find_named_run(store, run_id)
    if as_html:
        from roundtable.reports.html import html_report

        if not output and sys.stdout.isatty():
            output = store.folder.report(run.id).with_suffix(".html")
        project = file.resolve().parent if file else root.path
        _write_out(html_report(store, run, project, environment()), output)
        return
    text = markdown_report(store, run)
    if as_json:
        show_json(run_summary(store, run).as_json(in_full=True) | {"markdown": text})
    elif output:
        _write_out(text, output)
    else:
        show(text.rstrip("\n"))


def _write_out(text: str, output: Path | None) -> None:
    """Write a text to stdout, or to a file and then print its path."""
    if output is None or output == Path("-"):
        click.echo(text.encode(), nl=False)  # UTF-8, whatever the locale
    elif output.exists() and not output.is_file():  # a pipe or a device, which must not be replaced
        output.write_bytes(text.encode())
    else:
        try:
            write_atomically({output: text})
        except OSError as error:
            raise RoundtableError(f"cannot write {output}: {error.strerror}", fix=fix_for(error)) from None
        show(str(short_path(output)))


@click.command()
@optional_project_file
@root_option
@run_option
@json_option
def audit(file: Path | None, root: Root, run_id: str | None, as_json: bool) -> None:
    """Print every prompt and reply of a run, failed attempts too."""
    store = store_of(file, root)
    calls = audited_calls(store, find_named_run(store, run_id).id)
    if as_json:
        show_json([call.as_json() for call in calls])
        return
    for call in calls:
        step = call.attempt
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(step.began_at))
        who = f"{step.seat} on {step.provider} ({step.model or 'default model'})"
        tools = "".join(f"--- tool: {json.dumps(tool)}\n" for tool in call.tools)
        show(f"=== {when} {step.name}, attempt {step.attempt}: {who}\n--- prompt\n{call.prompt}")
        show(f"{tools}--- reply ({step.outcome})\n{call.reply}\n")
