"""`roundtable new`, which writes a first project file."""

import shlex
from pathlib import Path

import click

from roundtable.cli.detected import commands_as_json, show_commands
from roundtable.cli.options import environment, json_option
from roundtable.cli.output import show, show_json
from roundtable.core.text import listing
from roundtable.doctor.starter_project import write_starter_project


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), default="project.yaml")
@click.option("--objective", metavar="TEXT", help="What to achieve. Default: find and fix one bug.")
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    help="The repository to work on.",
)
@click.option("--force", is_flag=True, help="Overwrite FILE.")
@json_option
def new(file: Path, objective: str | None, root: Path, force: bool, as_json: bool) -> None:
    """Write a project file from the CLIs and keys that are here, and the repository's test runner."""
    providers, tooling = write_starter_project(file, root, objective, environment(), force=force)
    if as_json:
        show_json({"file": file, "providers": list(providers), **commands_as_json(tooling)})
        return
    show(f"Wrote {file}")
    show(f"  seats  {listing(providers) or 'none found, so the embedded model; see `roundtable doctor`'}")
    show_commands(tooling)
    first = "" if objective else "write your objective in it, then: "
    show(f"  next   {first}roundtable run {shlex.quote(str(file))}")
