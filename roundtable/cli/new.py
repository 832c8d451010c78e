"""`roundtable new [FILE]`"""

import shlex
from pathlib import Path

import click

from roundtable.cli.common import environment, json_option, show, show_json
from roundtable.core.errors import ConfigError
from roundtable.core.text import listing
from roundtable.doctor.starter_project import DEFAULT_OBJECTIVE, ready_providers, starter_text
from roundtable.doctor.test_detection import detect_runner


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
    if file.exists() and not force:
        raise ConfigError(f"{file} exists; name another file, or add --force to overwrite it")
    if not file.absolute().parent.is_dir():
        raise ConfigError(f"there is no folder {file.parent}; make it, or name another file")
    env = environment()
    providers, runner = ready_providers(env), detect_runner(root, env)
    text = starter_text(
        file.resolve(), root, (objective or "").strip() or DEFAULT_OBJECTIVE, providers, runner
    )
    file.write_text(text, encoding="utf-8")
    if as_json:
        show_json(
            {"file": file, "providers": list(providers), "test_command": runner and runner.test_command}
        )
        return
    show(f"Wrote {file}")
    show(f"  seats  {listing(providers) or 'none found, so the embedded model; see `roundtable doctor`'}")
    show(f"  tests  {runner.test_command if runner else 'none recognised; set test_command'}")
    first = "" if objective else "write your objective in it, then: "
    show(f"  next   {first}roundtable run {shlex.quote(str(file))}")
