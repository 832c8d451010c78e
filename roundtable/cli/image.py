"""`roundtable image`, which prints the Containerfile of the sandbox image, or builds the image."""

from importlib.resources import files
from pathlib import Path

import click

from roundtable.cli.options import TEXT, environment, json_option, root_path_option
from roundtable.cli.output import say, show, show_json


@click.command()
@click.option("--build", is_flag=True, help="Build the image, with this project's toolchain.")
@click.option(
    "--base", type=TEXT, metavar="IMAGE", help="Build on this Debian or Ubuntu image with Node 20+."
)
@root_path_option
@json_option
def image(build: bool, base: str | None, path: Path, as_json: bool) -> None:
    """Print the Containerfile of the image that sandboxed seats run in, or build the image."""
    if build:
        from roundtable.doctor.image import build_for_project
        from roundtable.sandbox.config import DEFAULT_IMAGE

        tools = build_for_project(path, base, environment(), say)
        if as_json:
            show_json({"image": DEFAULT_IMAGE, "tools": tools})
        else:
            show(f"Built {DEFAULT_IMAGE}{', for ' if tools else ''}{', '.join(tools)}.")
        return
    if base:
        raise click.UsageError("--base is for building; add --build")
    text = files("roundtable.sandbox").joinpath("Containerfile").read_text(encoding="utf-8")
    if as_json:
        show_json({"containerfile": text})
    else:
        click.echo(text, nl=False)
