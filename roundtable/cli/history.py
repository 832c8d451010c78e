"""The commands `runs`, `report` and `audit`. They only read, so they need no supervisor."""

import functools
import json
import sys
import time
from pathlib import Path

import click

from roundtable.cli.options import environment, json_option, optional_project_file, root_option
from roundtable.cli.output import format_table, say, short_path, show, show_json, warn
from roundtable.config.load import project_folder
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.escape import escape_controls
from roundtable.core.files import write_atomically
from roundtable.core.os_errors import fix_for
from roundtable.journal.history import runs_in
from roundtable.reports import markdown_report
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.locate import FoundRun, every_run, find_run, repository_runs
from roundtable.views.runs import RunRow, find_named_run, run_row, run_summary
from roundtable.views.steps import audited_calls
from roundtable.views.store import Store
from roundtable.views.stores import index_project_file, rebuild_index

_MAX_OPEN_STORES = 16  # each holds three file descriptors

run_option = click.option("--run", "run_id", metavar="ID", help="Default: the newest run.")


def store_of(file: Path) -> Store:
    """Return the store of a project file, and index it, so that its runs can be found without the file."""
    env = environment()
    folder = ProjectFolder(project_folder(file, env))
    if folder.database.exists():
        index_project_file(file, folder, env)
    return Store(folder)


def chosen_run(file: Path | None, root: Root, run_id: str | None) -> FoundRun:
    """Return a run of the project file or, with no file, one of the repository or of any store."""
    if not file:
        return find_run(root, environment(), run_id, of_any_kind=True, warn=warn)
    store = store_of(file)
    return FoundRun(store, find_named_run(store, run_id), root, file)


@click.command()
@optional_project_file
@click.option("--all", "everywhere", is_flag=True, help="Of all your repositories.")
@click.option("--rebuild", is_flag=True, help="First index the stores in --root and below it. Implies --all.")
@root_option
@json_option
def runs(file: Path | None, everywhere: bool, rebuild: bool, root: Root, as_json: bool) -> None:
    """List the runs about this repository, or those of a project FILE, newest first."""
    env, everywhere = environment(), everywhere or rebuild
    if file and everywhere:
        raise click.UsageError("FILE goes with neither --all nor --rebuild")
    if rebuild:
        rebuild_index(root.path, env)
    if file:
        folder = store_of(file).folder
        listed = [(folder, run, root.path) for run in runs_in(folder)]
    else:
        found = (every_run if everywhere else repository_runs)(root, env, warn)
        listed = [(each.store.folder, each.run, each.place) for each in found]
    opened = functools.lru_cache(_MAX_OPEN_STORES)(Store)
    if as_json:
        show_json(
            [
                run_summary(opened(folder), run).as_json() | ({"root": place} if everywhere else {})
                for folder, run, place in listed
            ]
        )
    elif listed:
        rows = [(run_row(opened(folder), run), place if everywhere else "") for folder, run, place in listed]
        show(_runs_table(rows))
    else:
        say("No runs yet." if file or everywhere else "No runs yet here. `runs --all` lists those elsewhere.")


def _runs_table(runs: list[tuple[RunRow, Path | str]]) -> str:
    """Return the runs as a table, without the columns that are empty."""
    rows = [
        {
            "RUN": run.id,
            "STATUS": run.status,
            "CALLS": str(run.spent.calls),
            "TOKENS": f"{run.spent.tokens:,}",
            "COST": run.spent.cost,
            "BRANCH": run.branch or "-",
            "ROOT": str(place),
            "TASK": escape_controls(run.title),
            "NOTE": run.caveats,
        }
        for run, place in runs
    ]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return format_table([headings, *([row[heading] for heading in headings] for row in rows)])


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
    found = chosen_run(file, root, run_id)
    store, run = found.store, found.run
    if as_html:
        from roundtable.reports.html import html_report

        if not output and sys.stdout.isatty():
            output = store.folder.report(run.id).with_suffix(".html")
        project = found.project_file.resolve().parent if found.project_file else found.root.path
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
    found = chosen_run(file, root, run_id)
    calls = audited_calls(found.store, found.run.id)
    if note := found.run.pruned_note:
        say(note)
    if as_json:
        show_json([call.as_json() for call in calls])
        return
    for call in calls:
        step = call.attempt
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(step.began_at))
        who = f"{step.seat} on {step.provider} ({step.model or 'default model'})"
        tools = "".join(f"--- tool: {json.dumps(tool)}\n" for tool in call.tools)
        prompt = "--- prompt (pruned)" if call.is_pruned else f"--- prompt\n{call.prompt}"
        show(f"=== {when} {step.name}, attempt {step.attempt}: {who}\n{prompt}")
        show(f"{tools}--- reply ({step.outcome})\n{call.reply}\n")
