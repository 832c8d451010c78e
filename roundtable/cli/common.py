"""What the subcommands share."""

import json
import os
from pathlib import Path
from typing import Any

import click

from roundtable.keys import without_git_location
from roundtable.text import printable, well_formed

project_file = click.argument("file", type=click.Path(path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def environment() -> dict[str, str]:
    """Less the variables that are not UTF-8, which cannot cross the wire."""
    return without_git_location(
        {key: value for key, value in os.environ.items() if well_formed(key + value) == key + value}
    )


def show(text: str) -> None:
    """A result, on stdout."""
    click.echo(printable(text))


def show_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def say(text: str) -> None:
    """Progress, on stderr."""
    click.echo(printable(text), err=True)


def nearby(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
