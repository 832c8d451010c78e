"""`roundtable clean [FILE]`, which removes the workspaces of finished runs."""

from pathlib import Path

import click

from roundtable.cli.history import chosen_run, store_of
from roundtable.cli.options import environment, json_option, optional_project_file, root_option
from roundtable.cli.output import short_path, show, show_json, warn
from roundtable.client.cleanup import clean_repository, clean_runs
from roundtable.config.root import Root
from roundtable.journal.history import runs_in
from roundtable.views.locate import FoundRun


@click.command()
@optional_project_file
@root_option
@click.option(
    "--all", "unfinished_too", is_flag=True, help="Also of halted and interrupted runs, and the table's."
)
@click.option("--run", "run_id", metavar="ID", help="Only of this run.")
@json_option
def clean(file: Path | None, root: Root, run_id: str | None, unfinished_too: bool, as_json: bool) -> None:
    """Remove finished runs' workspaces. Branches and reports are kept, and uncommitted edits are saved."""
    env = environment()
    if run_id is not None:
        cleaned = clean_runs([chosen_run(file, root, run_id)], env, unfinished_too=unfinished_too)
    elif file:
        store = store_of(file)
        runs = (FoundRun(store, run, root, file) for run in runs_in(store.folder))
        cleaned = clean_runs(runs, env, unfinished_too=unfinished_too)
    else:
        cleaned = clean_repository(root, env, warn, unfinished_too=unfinished_too)
    removed, saved = cleaned.removed, cleaned.saved
    if as_json:
        show_json({"removed": removed, "saved": saved})
        return
    lines = [f"removed {short_path(path)}" for path in removed] + [
        f"edits are saved as {ref}" for ref in saved
    ]
    show("\n".join(lines) or "Nothing to clean.")
