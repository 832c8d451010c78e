"""`roundtable runs`, `report` and `audit`: they only read, so they need no supervisor."""

import json
import time
from pathlib import Path
from typing import Any

import click

from roundtable.cli.common import (
    environment,
    json_option,
    optional_project_file,
    root_option,
    say,
    show,
    show_json,
    table,
)
from roundtable.cli.verdict import summary
from roundtable.config.load import project_folder
from roundtable.debate.lookup import named_debate, report_of, result_of
from roundtable.journal.budget import Spend, spend
from roundtable.journal.history import named_run, runs_in
from roundtable.journal.records import Run, model_calls
from roundtable.project_folder import ProjectFolder
from roundtable.report import report_text
from roundtable.root import Root
from roundtable.store.database import Reader
from roundtable.table import runs as table_runs
from roundtable.table import tasks
from roundtable.team import morning
from roundtable.templates import render

run_option = click.option("--run", "run_id", metavar="ID", help="Default: the newest run.")


def store_of(file: Path | None, root: Root) -> ProjectFolder:
    return ProjectFolder(project_folder(file, environment())) if file else root.folder


def _summary(folder: ProjectFolder, run: Run, spent: Spend, with_turns: bool = False) -> dict[str, Any]:
    if run.kind == "pipeline":
        return summary(folder, run, spent)
    if run.facts.get("team"):
        return morning.after(folder, Reader(folder.database), run).summary()
    if run.kind == "table":
        with Reader(folder.database).snapshot() as db:
            return table_runs.summary(table_runs.named_table_run(db, run.id))
    debate = named_debate(folder, run.id)
    return {"run_id": run.id, "kind": run.kind} | result_of(folder, debate, with_turns=with_turns)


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
                "active" if (run.kind, run.status) == ("table", "running") else run.status,
                str(spent.calls),
                f"{spent.tokens:,}",
                spent.cost,
                run.facts.get("branch") or "-",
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
@json_option
def report(file: Path | None, root: Root, run_id: str | None, as_json: bool) -> None:
    """Print a run's report."""
    folder = store_of(file, root)
    run, reader = named_run(folder, run_id), Reader(folder.database)
    if run.facts.get("team"):
        text = morning.after(folder, reader, run).text()
    elif run.kind == "table":
        with reader.snapshot() as db:
            record, listed = table_runs.named_table_run(db, run.id), tasks.listed(db, {"run_id": run.id}, -1)
        text = "".join(render("table_report.md", run=record, tasks=listed))
    elif run.kind == "debate":
        text = report_of(folder, named_debate(folder, run.id))
    else:
        text = report_text(reader, run)
    if as_json:
        with reader.snapshot() as db:
            show_json(_summary(folder, run, spend(db, run.id), with_turns=True) | {"markdown": text})
    else:
        show(text.rstrip("\n"))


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
