"""`roundtable clean [FILE]`, which removes the workspaces of finished runs."""

from pathlib import Path

import click

from roundtable.cli.history import store_of
from roundtable.cli.options import environment, json_option, optional_project_file, root_option
from roundtable.cli.output import short_path, show, show_json
from roundtable.client.cleanup import clean_up
from roundtable.config.root import Root


@click.command()
@optional_project_file
@root_option
@click.option(
    "--all", "unfinished_too", is_flag=True, help="Also of halted and interrupted runs, and the table's."
)
@json_option
def clean(file: Path | None, root: Root, unfinished_too: bool, as_json: bool) -> None:
    """Remove finished runs' workspaces. Branches and reports are kept, and uncommitted edits are saved."""
    cleaned = clean_up(store_of(file, root).folder, root, environment(), unfinished_too=unfinished_too)
    removed, saved = cleaned.removed, cleaned.saved
    if as_json:
        show_json({"removed": removed, "saved": saved})
        return
    lines = [f"removed {short_path(path)}" for path in removed] + [
        f"edits are saved as {ref}" for ref in saved
    ]
    show("\n".join(lines) or "Nothing to clean.")
