"""`roundtable clean FILE`"""

import os
from pathlib import Path

import click

from roundtable.cli.common import environment, json_option, nearby, project_file, show, show_json
from roundtable.config.load import project_folder
from roundtable.pipeline.facts import Facts
from roundtable.project_folder import ProjectFolder
from roundtable_supervisor.locks import try_lock


@click.command()
@project_file
@click.option(
    "--all", "unfinished_too", is_flag=True, help="Halted and interrupted runs too; a resume rebuilds it."
)
@json_option
def clean(file: Path, unfinished_too: bool, as_json: bool) -> None:
    """Remove finished runs' workspaces. Branches and reports are kept, and uncommitted edits are saved."""
    env = environment()
    folder = ProjectFolder(project_folder(file, env))
    removed, saved = [], []
    for run in folder.runs():
        workspace = Facts.model_validate(run.facts).workspace.model_copy(update={"env": env})
        wanted = run.status in ("succeeded", "failed") or unfinished_too
        # A project folder that was moved or copied still names the old place, which is not ours to clean.
        ours = workspace.run_folder == folder.path / run.id and workspace.run_folder.exists()
        if (
            not (wanted and ours and workspace.path.exists())
            or (tether := try_lock(folder.tether(run.id))) is None
        ):
            continue
        try:
            workspace.remove()
            saved += workspace.saved_edits()
            removed.append(workspace.path)
        finally:
            os.close(tether)
    if as_json:
        show_json({"removed": removed, "saved": saved})
        return
    lines = [f"removed {nearby(path)}" for path in removed] + [f"edits are saved as {ref}" for ref in saved]
    show("\n".join(lines) or "Nothing to clean.")
