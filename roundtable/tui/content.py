"""The pieces of rows and pages. Text and style are kept apart, so agents' text is never read as markup."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from rich.cells import cell_len, chop_cells
from rich.style import Style

from roundtable.core.errors import RoundtableError
from roundtable.core.escape import escape_controls

Tone = Literal["plain", "dim", "strong", "heading", "good", "bad", "warn", "busy", "link", "diff"]
Kind = Literal[
    "run", "plan", "diff", "debate", "seat", "claim", "task", "proposal", "approval", "actor", "event"
]
RunVerb = Literal["accept", "edit", "comment", "continue", "say", "say_now", "plan", "diff", "merge"]
Verb = Literal["approve", "deny", "revoke", "interject", "extend", "cancel", "reopen", RunVerb]

STYLES: dict[Tone, Style] = {
    "plain": Style(),
    "diff": Style(),
    "dim": Style(dim=True),
    "strong": Style(bold=True),
    "heading": Style(bold=True, color="cyan"),
    "good": Style(color="green"),
    "bad": Style(color="red"),
    "warn": Style(color="yellow"),
    "busy": Style(color="cyan"),
    "link": Style(color="cyan", underline=True),
}
_STATUSES: dict[Tone, str] = {
    "good": "done succeeded applied approved approve approve_with_notes passed",
    "bad": "failed rejected reject veto denied lost refused confirmed",
    "warn": "blocked halted interrupted waiting revise requested suspended rolled_back backoff restarting",
    "busy": "active running in_progress in_review pending debating voting consolidating",
}
_TONE_OF = {status: tone for tone, statuses in _STATUSES.items() for status in statuses.split()}
_DIFF_TONES: dict[str, Tone] = {"+": "good", "-": "bad", "@": "busy", " ": "plain"}
_OBJECT_IDS = re.compile(r"^index [0-9a-f]+\.\.[0-9a-f]+.*\n", re.MULTILINE)
_LINES, _STEP_CHARS = re.compile(r"^.*$", re.MULTILINE), 50_000


class Span(NamedTuple):
    """A piece of text with its tone, which names one of `STYLES`."""

    text: str
    tone: Tone = "plain"


Line = tuple[str, Tone]  # not a Span: the garbage collector skips plain tuples, and a page may have a million
Cell = str | Span | Callable[[], Span]  # a function is called at each drawing, for a time that ticks


@dataclass(frozen=True)
class Subject:
    """The record that a row or a page is about, and what the user can do to it."""

    kind: Kind
    id: str
    title: str = ""
    verbs: Mapping[Verb, str] = field(default_factory=dict)  # each with the id that it acts on
    store: Path | None = None  # the database that holds it; None stands for the root's

    def is_same_as(self, other: "Subject") -> bool:
        return (self.id, self.store) == (other.id, other.store)


@dataclass(frozen=True)
class Row:
    """One line of a list."""

    subject: Subject
    cells: Sequence[Cell]


@dataclass(frozen=True)
class Document:
    """The content of a page."""

    subject: Subject
    blocks: Sequence[Span]  # each begins a line


def single_line(text: str, limit: int = 500) -> str:
    """Return the start of a text as one line that is safe to draw."""
    return escape_controls(text[:limit]).replace("\n", " ")


def error_text(error: Exception) -> str:
    """Return the message to show for any error.

    Callers catch every error, since Textual would otherwise exit and print local variables, API keys too.
    """
    is_foreseen = isinstance(error, RoundtableError | OSError)
    return escape_controls((str(error) if is_foreseen else f"{type(error).__name__}: {error}")[:1000])


def status(word: str) -> Span:
    """Return a status in the tone that fits it."""
    return Span(word.replace("_", " "), _TONE_OF.get(word, "dim"))


def heading(text: str) -> Span:
    return Span(f"\n{text}", "heading")


def labelled(**values: object) -> list[Span]:
    """Return a line for each value that is not empty."""
    return [Span(f"{label:<10}{value}") for label, value in values.items() if value]


def diff_text(patch: str) -> Span:
    return Span(_OBJECT_IDS.sub("", patch).rstrip("\n"), "diff")


def age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def since(moment: float) -> Cell:
    """Return a cell that shows the time since `moment`, and keeps counting."""
    return lambda: Span(age(time.time() - moment), "dim")


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def wrapped(block: Span, width: int) -> Iterator[Line]:
    """Yield a block's lines, wrapped to a width. It works in small steps, so the UI's thread can run."""
    text = block.text.replace("\r\n", "\n")
    text = "".join(escape_controls(text[at : at + _STEP_CHARS]) for at in range(0, len(text), _STEP_CHARS))
    for found in _LINES.finditer(text):
        tone = _tone_in_a_diff(found[0]) if block.tone == "diff" else block.tone
        for piece in _pieces(found[0], width, at_spaces=block.tone != "diff"):
            yield piece, tone


def _pieces(line: str, width: int, at_spaces: bool) -> Iterator[str]:
    start = 0
    while True:
        piece = line[start : start + width]
        if not piece.isascii() and cell_len(piece) > width:
            piece = chop_cells(piece, width)[0] or piece[0]
        if (end := start + len(piece)) == len(line):
            yield piece
            return
        space = line.rfind(" ", start + 1, end + 1) if at_spaces else -1
        yield line[start:space] if space > 0 else piece
        start = space + 1 if space > 0 else end


def _tone_in_a_diff(line: str) -> Tone:
    if line.startswith(("diff --git ", "--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null")):
        return "strong" if line[0] == "d" else "dim"
    return _DIFF_TONES.get(line[:1], "dim")
