"""`roundtable runs`, `report` and `audit`: they only read, so they need no supervisor."""

import json
import time
from pathlib import Path

import click

from roundtable.cli.common import environment, json_option, project_file, say, show, show_json, table
from roundtable.cli.verdict import summary
from roundtable.config.load import project_folder
from roundtable.journal.budget import spend
from roundtable.journal.records import model_calls
from roundtable.project_folder import ProjectFolder
from roundtable.report import report_text
from roundtable.store.database import Reader

run_option = click.option("--run", "run_id", metavar="ID", help="Default: the newest run.")


@click.command()
@project_file
@json_option
def runs(file: Path, as_json: bool) -> None:
    """List a project's runs, newest first."""
    folder = ProjectFolder(project_folder(file, environment()))
    listed, reader = [], Reader(folder.database)
    for run in folder.runs():
        with reader.snapshot() as db:
            listed.append((run, spend(db, run.id)))
    if as_json:
        show_json([summary(folder, run, spent) for run, spent in listed])
    elif listed:
        rows = [
            [
                run.id,
                run.status,
                str(spent.calls),
                f"{spent.tokens:,}",
                spent.cost,
                run.facts["branch"] or "-",
            ]
            for run, spent in listed
        ]
        show(table([["RUN", "STATUS", "CALLS", "TOKENS", "COST", "BRANCH"], *rows]))
    else:
        say("No runs yet.")


@click.command()
@project_file
@run_option
@json_option
def report(file: Path, run_id: str | None, as_json: bool) -> None:
    """Print a run's report."""
    folder = ProjectFolder(project_folder(file, environment()))
    run, reader = folder.find(run_id), Reader(folder.database)
    text = report_text(reader, run)
    if as_json:
        with reader.snapshot() as db:
            show_json(summary(folder, run, spend(db, run.id)) | {"markdown": text})
    else:
        show(text.rstrip("\n"))


@click.command()
@project_file
@run_option
@json_option
def audit(file: Path, run_id: str | None, as_json: bool) -> None:
    """Print every prompt and reply of a run, failed attempts too."""
    folder = ProjectFolder(project_folder(file, environment()))
    run = folder.find(run_id)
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
