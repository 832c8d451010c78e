"""Printing: results go to stdout, and progress to stderr. Escape codes are printed as visible text."""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from roundtable.core.text import printable


class Terminal:
    """Whether the terminal UI has the screen. While it does, progress is not printed."""

    is_taken = False


def can_ask() -> bool:
    """Return whether there is a terminal at which to ask the user a question."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def show(text: str) -> None:
    """Print a result on stdout."""
    click.echo(printable(text))


def show_rows(rows: Iterable[Iterable[object]]) -> None:
    """Print one record a line, with tabs between its fields, and - for a field that is empty."""
    if lines := ["\t".join(re.sub(r"[^\S ]+", " ", str(field or "-")) for field in row) for row in rows]:
        show("\n".join(lines))


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def say(text: str) -> None:
    """Print a line of progress on stderr."""
    click.echo(printable(text), err=True)


def warn(text: str) -> None:
    say(f"warning: {text}")


def short_path(path: Path) -> Path:
    """Return a path relative to the working folder if it is inside that, or else as it is."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def format_table(rows: list[list[str]]) -> str:
    """Return rows as lines with aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
