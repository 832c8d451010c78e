"""Git's diffs as files of numbered lines. It reads whatever it is given, and refuses nothing."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from roundtable.html_report.story import Patch
from roundtable.text import first_words

MOST_LINES, MOST_LINES_OF_A_FILE, MOST_FILES, LONGEST_LINE = 20_000, 2000, 500, 500
_FILE = re.compile(r"^diff --git ", re.MULTILINE)
_HUNK = re.compile(r"@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})")
_NAME = re.compile(r"^(?:rename to |copy to |\+\+\+ (?=\"?b/)|--- (?=\"?a/))(.*?)\t?$", re.MULTILINE)
_NOTES = {
    "new file": "added",
    "deleted file": "deleted",
    "rename from": "renamed",
    "old mode": "mode changed",
    "Binary files": "binary",
    "GIT binary patch": "binary",
}


class Line(NamedTuple):
    kind: Literal["added", "removed", "same", "hunk"]
    old: int | None
    new: int | None
    text: str


@dataclass(frozen=True)
class File:
    path: str
    notes: list[str]
    added: int
    removed: int
    lines: list[Line]
    left_out: int  # lines


@dataclass(frozen=True)
class Diff:
    patch: Patch
    files: list[File]
    left_out: int  # files


def read(patches: Sequence[Patch], censor: Callable[[str], str]) -> Iterator[Diff]:
    """They share one page's room. A file that finds none still has its name and its counts."""
    room = MOST_LINES
    for patch in patches:
        sections, files = _FILE.split(patch.text)[1:], []
        for section in sections[:MOST_FILES]:
            files.append(_file(section, min(room, MOST_LINES_OF_A_FILE), censor))
            room -= len(files[-1].lines)
        yield Diff(patch, files, len(sections) - len(files))


def _file(section: str, room: int, censor: Callable[[str], str]) -> File:
    header, at, rest = section.partition("\n@@")
    rows = (at + rest).removesuffix("\n").split("\n")[1:]
    shown = [row if len(row) <= LONGEST_LINE else f"{first_words(row, LONGEST_LINE)}…" for row in rows[:room]]
    # Together, since a secret may span lines.
    lines = list(_numbered(censor("\n".join(shown)).split("\n"))) if shown else []
    return File(
        _path(header),
        [note for start, note in _NOTES.items() if f"\n{start}" in header],
        sum(row.startswith("+") for row in rows),
        sum(row.startswith("-") for row in rows),
        lines,
        len(rows) - len(shown),
    )


def _path(header: str) -> str:
    """A name that git has quoted stays quoted: its escapes are there to be seen."""
    both = header.partition("\n")[0]
    name = next(reversed(_NAME.findall(header)), both[len(both) // 2 + 1 :])
    is_bare = "\n+++ " not in header and "\nrename to " in header
    return name if is_bare else re.sub(r'^("?)[ab]/', r"\1", name)


def _numbered(rows: list[str]) -> Iterator[Line]:
    old = new = 0
    for row in rows:
        sign, text = row[:1], row[1:].removesuffix("\r")
        if hunk := _HUNK.match(row):
            old, new = int(hunk[1]) - 1, int(hunk[2]) - 1
        if sign in ("@", "\\"):
            yield Line("hunk", None, None, row)
        elif sign == "+":
            yield Line("added", None, new := new + 1, text)
        elif sign == "-":
            yield Line("removed", old := old + 1, None, text)
        else:
            yield Line("same", old := old + 1, new := new + 1, text)
