"""Reading a range of a file's lines, limited to a size that fits a model's context."""

import re
from typing import NamedTuple

from roundtable.core.errors import ConfigError
from roundtable.core.text import plural

MAX_CHARACTERS = 60_000
_BYTES_SNIFFED = 8000  # as git does
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # not splitlines(), which also ends a line at a form feed


class Position(NamedTuple):
    """A line and a column, both counted from 1."""

    line: int
    column: int = 1


class Excerpt(NamedTuple):
    """A part of a file's text."""

    content: str
    end_line: int
    total_lines: int
    rest: Position | None  # where the unread part starts, or None if nothing was cut


def is_binary(source: bytes) -> bool:
    """Return whether the content is binary, by git's rule: a NUL byte near the start."""
    return b"\0" in source[:_BYTES_SNIFFED]


def excerpt(text: str, start: Position, end_line: int | None) -> Excerpt:
    """Return the text from `start` through `end_line`, up to MAX_CHARACTERS.

    A longer text is cut between lines, unless its first line alone is too long.
    """
    lines = _LINE.findall(text)
    if end_line is not None and end_line < start.line:
        raise ConfigError(f"end_line {end_line} is before start_line {start.line}")
    if start.line > max(len(lines), 1):
        raise ConfigError(
            f"start_line {start.line} is past the end: the file has {plural(len(lines), 'line')}"
        )
    asked = lines[start.line - 1 : end_line]
    if start.column > max(len("".join(asked[:1])), 1):
        raise ConfigError(f"start_column {start.column} is past the end of line {start.line}")
    content = "".join(asked)[start.column - 1 :]
    if len(content) <= MAX_CHARACTERS:
        return Excerpt(content, start.line + len(asked) - 1, len(lines), None)
    content = content[:MAX_CHARACTERS]
    if not (whole_lines := content.count("\n")):
        return Excerpt(content, start.line, len(lines), Position(start.line, start.column + len(content)))
    rest = Position(start.line + whole_lines)
    return Excerpt(content[: content.rindex("\n") + 1], rest.line - 1, len(lines), rest)
