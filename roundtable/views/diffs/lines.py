"""One file of a diff as numbered lines, and the folding of unchanged lines that are far from any change."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

CONTEXT = 3  # the unchanged lines that are shown on each side of a change

Side = Literal["old", "new"]
Kind = Literal["added", "removed", "same", "hunk"]  # a "hunk" is a remark between lines
SIGNS: dict[Kind, str] = {"added": "+", "removed": "-", "same": " "}
KINDS: dict[str, Kind] = {sign: kind for kind, sign in SIGNS.items()}


class Line(NamedTuple):
    """One line of a diff, with its numbers in the old and the new file."""

    kind: Kind
    old: int | None
    new: int | None
    text: str  # without its line end; bytes that are not UTF-8 are surrogate escapes

    def number(self, side: Side) -> int | None:
        return self.old if side == "old" else self.new


NO_NEWLINE = Line("hunk", None, None, "No newline at the end of the file")


class Gap(NamedTuple):
    """Unchanged lines that are folded away. Its numbers are those of the new file."""

    first: int
    last: int
    heading: str  # the last of them that may begin a definition, as in git's `@@` lines
    is_at_the_start: bool
    is_at_the_end: bool


@dataclass(frozen=True)
class FileDiff:
    """What a change does to one file."""

    path: str
    note: str  # such as "renamed from a.txt, binary"
    added: int = 0
    removed: int = 0
    lines: Sequence[Line] = ()
    left_out: int = 0  # lines for which there was no room
    why_no_lines: str = ""
    format: str = ""  # such as "CRLF line ends", unless it is UTF-8 with LF


def folded(lines: Sequence[Line], also: Iterable[tuple[Side, range]] = ()) -> Iterator[Line | Gap]:
    """Yield a whole file's lines, with gaps for those that are neither near a change nor among `also`."""
    is_shown = bytearray(len(lines) + CONTEXT + 1)
    for at, line in enumerate(lines):
        if line.kind in ("added", "removed"):
            start = max(at - CONTEXT, 0)
            is_shown[start : at + CONTEXT + 1] = b"\1" * (at + CONTEXT + 1 - start)
    for side, wanted in also:
        for at, line in enumerate(lines):
            is_shown[at] |= (line.number(side) or -1) in wanted

    for shown, group in itertools.groupby(range(len(lines)), is_shown.__getitem__):
        places = list(group)
        run = lines[places[0] : places[-1] + 1]
        numbers = [line.new for line in run if line.new]
        if shown or len(numbers) < 2:  # a gap would take as much room as one line
            yield from run
            continue
        is_at_the_end = places[-1] == len(lines) - 1
        headings = (line.text for line in reversed(run) if line.new and line.text[:1].isidentifier())
        heading = "" if is_at_the_end else next(headings, "")
        yield Gap(numbers[0], numbers[-1], heading, places[0] == 0, is_at_the_end)


def text_of(data: bytes, *, is_crlf: bool) -> str:
    """Return a line without its end. A carriage return stays unless the whole file `is_crlf`."""
    return data.removesuffix(b"\r\n" if is_crlf else b"\n").decode(errors="surrogateescape")


def has_only_crlf(data: bytes) -> bool:
    return data.count(b"\r\n") == data.count(b"\n") > 0
