"""`roundtable image`, which prints the Containerfile of the sandbox image."""

from importlib.resources import files

import click


@click.command()
def image() -> None:
    """Print the Containerfile of the image that sandboxed seats run in."""
    click.echo(files("roundtable.sandbox").joinpath("Containerfile").read_text(encoding="utf-8"), nl=False)
