"""`roundtable clean [FILE]`"""

import os
from pathlib import Path

import click

from roundtable.cli.common import (
    environment,
    json_option,
    nearby,
    optional_project_file,
    root_option,
    show,
    show_json,
)
from roundtable.cli.history import store_of
from roundtable.config.root import Root
from roundtable.journal.history import runs_in
from roundtable.landing.repository import ProjectContext, bench_left_by
from roundtable.workflows.debate.snapshot import discard, left_behind
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.team import workspaces
from roundtable_supervisor.locks import try_lock


@click.command()
@optional_project_file
@root_option
@click.option(
    "--all", "unfinished_too", is_flag=True, help="Also of halted and interrupted runs, and the table's."
)
@json_option
def clean(file: Path | None, root: Root, unfinished_too: bool, as_json: bool) -> None:
    """Remove finished runs' workspaces. Branches and reports are kept, and uncommitted edits are saved."""
    env, folder = environment(), store_of(file, root).folder
    removed, saved = [], []
    for run in (run for run in runs_in(folder) if run.kind != "table"):
        wanted = run.status in ("succeeded", "failed", "cancelled") or (
            unfinished_too and run.status != "running"
        )
        if (
            not (wanted and (folder.path / run.id).is_dir())
            or (tether := try_lock(folder.tether(run.id))) is None
        ):
            continue
        try:
            if run.kind == "team":
                layout = ProjectContext(root, env)
                seats = workspaces.left_by(layout, run.id)
                removed += [seat.path for seat in seats if seat.path.exists()]
                workspaces.clear_away(workspaces.of_the_run(layout, run.id), seats)
                saved += [ref for seat in seats for ref in seat.saved_edits()]
                continue
            if run.kind == "debate":
                for snapshot in left_behind(root, run.id, env):
                    discard(snapshot)
                    removed.append(snapshot.path)
                continue
            workspace = Facts.model_validate(run.facts).workspace.model_copy(update={"env": env})
            # A project folder that was moved or copied still names the old place, which is not ours to clean.
            if workspace.run_folder == folder.path / run.id and workspace.path.exists():
                workspace.remove()
                saved += workspace.saved_edits()
                removed.append(workspace.path)
        finally:
            os.close(tether)
    if unfinished_too and not file and not folder.owner() and (bench := bench_left_by(root, env)):
        bench.remove()
        removed.append(bench.path)
    if as_json:
        show_json({"removed": removed, "saved": saved})
        return
    lines = [f"removed {nearby(path)}" for path in removed] + [f"edits are saved as {ref}" for ref in saved]
    show("\n".join(lines) or "Nothing to clean.")
