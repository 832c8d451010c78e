"""Patches as files of numbered lines. They are read by the same parser as for a landing."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from roundtable.core.errors import BadPatch
from roundtable.core.text import shortened
from roundtable.patches.diffs import FilePatch, parse
from roundtable.reports.html.model import Patch
from roundtable.views.diffs.lines import KINDS, NO_NEWLINE, FileDiff, Line, has_only_crlf, text_of

MAX_LINES, MAX_LINES_OF_A_FILE, MAX_FILES, MAX_LINE_LENGTH = 20_000, 2000, 500, 500
_FILE = re.compile(r"^diff --git ", re.MULTILINE)


@dataclass(frozen=True)
class Diff:
    """One patch, split into files."""

    patch: Patch
    files: list[FileDiff]
    left_out: int  # files


def read(patches: Sequence[Patch], redact: Callable[[str], str]) -> Iterator[Diff]:
    """Parse a page's patches, keeping `MAX_LINES` lines in all. Later files get only a name and counts."""
    room = MAX_LINES
    for patch in patches:
        found, files = _files_in(patch.text), []
        for each in found[:MAX_FILES]:
            file = (
                each
                if isinstance(each, FileDiff)
                else _numbered(each, min(room, MAX_LINES_OF_A_FILE), redact)
            )
            files.append(file)
            room -= len(file.lines)
        yield Diff(patch, files, len(found) - len(files))


def _files_in(patch: str) -> Sequence[FilePatch | FileDiff]:
    """Split a patch into files. A file that the parser refuses, as in some pipeline diffs, has no lines."""
    try:
        return parse(patch)
    except BadPatch:
        sections = _FILE.split(patch)[1:]
    if len(sections) != 1:
        return [file for section in sections for file in _files_in(f"diff --git {section}")]
    new_name = re.split(r' (?="?b/)', sections[0].partition("\n")[0], maxsplit=1)[-1].replace("b/", "", 1)
    return [FileDiff(new_name, "binary" if "\nBinary files " in patch else "cannot be shown")]


def _numbered(file: FilePatch, room: int, redact: Callable[[str], str]) -> FileDiff:
    every = _lines(file)
    shown = list(itertools.islice(every, room))
    texts = redact("\n".join(line.text for line in shown)).split("\n")  # together: a secret may span lines
    lines = [line._replace(text=text) for line, text in zip(shown, texts, strict=False)]
    signs = Counter(line.sign for hunk in file.hunks for line in hunk.lines)
    return FileDiff(file.name, _note(file), signs["+"], signs["-"], lines, sum(1 for _ in every))


def _note(file: FilePatch) -> str:
    notes = {
        "added": not file.old,
        "deleted": not file.new,
        f"{'copied' if file.keeps_old else 'renamed'} from {file.old}": file.old and file.old != file.name,
        f"mode {file.mode}": file.mode and file.mode != (file.old_mode or "100644"),
        "binary": file.binary,
    }
    return ", ".join(note for note, holds in notes.items() if holds)


def _lines(file: FilePatch) -> Iterator[Line]:
    growth, is_crlf = 0, has_only_crlf(b"".join(line.text for hunk in file.hunks for line in hunk.lines))
    for hunk in file.hunks:
        yield Line("hunk", None, None, hunk.header)
        old = hunk.start or 0
        for sign, data in hunk.lines:
            old, growth = old + (sign != "+"), growth + (sign == "+") - (sign == "-")
            is_placed = hunk.start is not None  # a model's hunk need not say where it belongs
            yield Line(
                KINDS[sign],
                old if is_placed and sign != "+" else None,
                old + growth if is_placed and sign != "-" else None,
                shortened(text_of(data, is_crlf=is_crlf), MAX_LINE_LENGTH),
            )
            if not data.endswith(b"\n"):
                yield NO_NEWLINE
