"""A diff's lines as HTML: coloured by syntax, with changed words marked and hidden characters shown."""

import difflib
import functools
import itertools
import posixpath
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from markupsafe import Markup, escape
from pygments import lexers
from pygments.lexer import Lexer
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType
from pygments.util import ClassNotFound

from roundtable.core.escape import ESCAPES
from roundtable.core.text import plural
from roundtable.views.diffs.lines import Gap, Line

MAX_LINE_CHARS = 2000
_MAX_LEXED_CHARS = 1000  # a longer line is probably generated, and is left plain
_MAX_LEAD_IN = 2000  # lines
_MAX_LEXING_S = 1.0  # of CPU time for a file, since some lexers are quadratic on some input
_MAX_COMPARED_WORDS, _LOOK_AHEAD, _MIN_LIKENESS = 200, 4, 0.5
_WORD = re.compile(r"\w+|\s+|.")
_SUFFIXES = {"python": "py", "node": "js", "ruby": "rb", "perl": "pl", "bash": "sh", "zsh": "sh", "sh": "sh"}
_SHEBANG = re.compile(rf"#!.{{0,100}}?[/ ]({'|'.join(_SUFFIXES)})")
_CLASSES = {  # in diff.css; a kind of token that is not listed has its parent's
    Comment: "c",
    Comment.Preproc: "k",
    Comment.PreprocFile: "s",
    Keyword: "k",
    Keyword.Constant: "n",
    Operator.Word: "k",
    String: "s",
    Number: "n",
    Name.Builtin: "n",
    Name.Constant: "n",
    Name.Attribute: "n",
    Name.Function: "f",
    Name.Class: "f",
    Name.Decorator: "f",
    Name.Tag: "t",
    Generic.Heading: "n",
    Generic.Subheading: "n",
}
_RAW_BYTES = {
    0xDC00 + byte: f"\\x{byte:02x}" for byte in range(0x80, 0x100)
}  # as `surrogateescape` reads them
_ESCAPES = {
    code: f'<span class="escape">{text}</span>'
    for code, text in (ESCAPES | _RAW_BYTES | {ord("\r"): "\\r", ord("\n"): "\\n"}).items()
}

_Span = tuple[int, int]
_Colours = list[tuple[int, str]]  # where each stretch of one class ends


class Row(NamedTuple):
    """A line, ready for a table."""

    kind: str
    old: int | None
    new: int | None
    html: Markup
    is_cut: bool = False


class Pair(NamedTuple):
    """One row of a side-by-side table."""

    left: Row | None
    right: Row | None
    kind: Literal["pair"] = "pair"


def highlighted(
    path: str, shown: Sequence[Line | Gap], whole: Sequence[Line] = (), max_chars: int = MAX_LINE_CHARS
) -> list[Row | Gap]:
    """Return the rows for the lines that are shown of a file.

    Given the `whole` file, colours are right even where a hunk begins inside a string or a comment.
    """
    lines = [each for each in shown if isinstance(each, Line)]
    lead_in = whole[: whole.index(lines[-1]) + 1] if whole and lines else lines
    colours = _colours(path, lead_in if len(lead_in) <= len(lines) + _MAX_LEAD_IN else lines)
    words = dict(_changed_words(shown))
    return [
        _row(each, colours.get(each, []), words.get(at, []), max_chars) if isinstance(each, Line) else each
        for at, each in enumerate(shown)
    ]


def side_by_side(rows: Iterable[Row | Gap]) -> Iterator[Pair | Row | Gap]:
    """Put removed lines beside the added lines that follow them. Gaps and remarks span both sides."""
    removed, added = list[Row](), list[Row]()
    for row in itertools.chain(rows, [None]):
        if isinstance(row, Row) and row.kind != "same" and (row.kind != "hunk" or removed or added):
            is_new = row.kind == "added" or (row.kind == "hunk" and added)
            (added if is_new else removed).append(row)
            continue
        yield from itertools.starmap(Pair, itertools.zip_longest(removed, added))
        removed, added = [], []
        if row:
            yield Pair(row, row) if isinstance(row, Row) and row.kind == "same" else row


def visible(text: str) -> Markup:
    """Return one line of text as HTML, in which control, bidirectional and invalid characters are escapes."""
    return Markup(str(escape(text)).translate(_ESCAPES))


def _row(line: Line, colours: _Colours, words: Sequence[_Span], max_chars: int) -> Row:
    text, parts, start = line.text[:max_chars], [], 0
    classes, edges = dict(colours), set(itertools.chain(*words))
    stretches = iter(colours)
    until, name = 0, ""
    for end in sorted({*classes, *edges, len(text)} - {0}):
        if end > until:
            until, name = next(stretches, (len(text), ""))
        part = str(visible(text[start:end]))
        part = f'<span class="{name}">{part}</span>' if name else part
        parts.append(f"<mark>{part}</mark>" if any(first <= start < last for first, last in words) else part)
        start = end
    if cut := len(line.text) - len(text):
        parts.append(f'<span class="escape">… {plural(cut, "more character")}</span>')
    return Row(line.kind, line.old, line.new, Markup("".join(parts).replace("</mark><mark>", "")), bool(cut))


def _colours(path: str, lines: Sequence[Line]) -> dict[Line, _Colours]:
    name = posixpath.basename(path)
    script = lines and _SHEBANG.match(lines[0].text)
    suffix = posixpath.splitext(name)[1] or (f".{_SUFFIXES[script[1]]}" if script else "")
    lexer = _lexer(name if name in _whole_names() else f"x{suffix}")
    found: dict[Line, _Colours] = {}
    if not lexer:
        return found
    deadline = time.thread_time() + _MAX_LEXING_S
    for _, group in itertools.groupby(lines, lambda line: line.kind == "hunk"):  # each hunk starts afresh
        hunk = [line for line in group if len(line.text) <= _MAX_LEXED_CHARS]
        for own in ("removed", "added"):
            if own == "added" or any(line.kind == own for line in hunk):
                side = [line for line in hunk if line.kind in (own, "same")]
                found.update(zip(side, _lexed(lexer, side, deadline), strict=False))
    return found


def _lexed(lexer: Lexer, lines: Sequence[Line], deadline: float) -> Iterator[_Colours]:
    """Yield the colours of each line, until the time is up or the lexer loses a character."""
    text = "".join(f"{line.text}\n" for line in lines)
    colours: _Colours = []
    done = column = 0
    for _, token, value in lexer.get_tokens_unprocessed(text):  # `get_tokens` would change line ends
        if time.thread_time() > deadline or not text.startswith(value, done):
            return
        done, name = done + len(value), _class_of(token)
        for number, part in enumerate(value.split("\n")):
            if number:
                yield colours
                colours, column = [], 0
            if part:
                column += len(part)
                if colours and colours[-1][1] == name:
                    colours.pop()
                colours.append((column, name))


@functools.cache
def _class_of(token: _TokenType) -> str:
    return next((_CLASSES[each] for each in reversed(token.split()) if each in _CLASSES), "")


@functools.cache
def _whole_names() -> set[str]:
    """Return the file names, such as Makefile, that say their language without a suffix."""
    return {pattern for _, _, patterns, _ in lexers.get_all_lexers(plugins=False) for pattern in patterns}


@functools.lru_cache(maxsize=256)  # each search tries every lexer
def _lexer(name: str) -> Lexer | None:
    try:
        return lexers.get_lexer_for_filename(name)
    except ClassNotFound:
        return None


def _changed_words(shown: Sequence[Line | Gap]) -> Iterator[tuple[int, list[_Span]]]:
    """Yield the place and the changed words of each line that is an edit of another."""
    lines = [(at, each) for at, each in enumerate(shown) if isinstance(each, Line)]
    for is_changed, group in itertools.groupby(lines, lambda each: each[1].kind != "same"):
        run = [(at, line.kind, _WORD.findall(line.text)) for at, line in group] if is_changed else []
        removed, added = (
            [(at, words) for at, kind, words in run if kind == wanted and len(words) <= _MAX_COMPARED_WORDS]
            for wanted in ("removed", "added")
        )
        unpaired = 0
        for old_at, old in removed:
            nearby = [_likeness(old, new) for _, new in added[unpaired : unpaired + _LOOK_AHEAD]]
            if nearby and max(nearby) >= _MIN_LIKENESS:
                unpaired += nearby.index(max(nearby)) + 1
                new_at, new = added[unpaired - 1]
                edits = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
                yield old_at, _spans(old, [edit[1:3] for edit in edits if edit[0] != "equal"])
                yield new_at, _spans(new, [edit[3:5] for edit in edits if edit[0] != "equal"])


def _likeness(old: list[str], new: list[str]) -> float:
    """Return the share of their words that two lines have in common, not counting spaces."""
    one, other = ([word for word in words if not word.isspace()] for words in (old, new))
    return difflib.SequenceMatcher(None, one, other, autojunk=False).quick_ratio()


def _spans(words: list[str], edits: list[_Span]) -> list[_Span]:
    """Turn ranges of words into ranges of characters. Those with only a character between them are joined."""
    starts = [0, *itertools.accumulate(map(len, words))]
    spans: list[_Span] = []
    for first, last in edits:
        if first < last:
            is_near = spans and starts[first] - spans[-1][1] <= 1
            spans.append((spans.pop()[0] if is_near else starts[first], starts[last]))
    return spans
