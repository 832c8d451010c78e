"""A file's symbols as pieces of text that can be cut out or replaced, each with its own comments."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from roundtable.symbols import Symbol, symbols_in

Outline = dict[tuple[str, ...], list[Symbol]]  # by scope
_COMMENT_AFTER = {
    "python": re.compile(rb"[ \t]*#[^\r\n]*"),
    "other": re.compile(rb"[ \t]*//(?:(?!\xe2\x80[\xa8\xa9])[^\r\n])*"),  # in JavaScript, U+2028 and 9 end it
}


def outline(path: str, source: bytes) -> Outline:
    """Return a file's symbols by scope, each extended to include its comments."""
    found: Outline = defaultdict(list)
    widen = _with_python_comments if path.endswith((".py", ".pyi", ".pyw")) else _with_doc_comments
    for symbol in symbols_in(path, source):
        found[symbol.scope].append(widen(symbol, source))
    return dict(found)


def texts(source: bytes, definitions: Iterable[Symbol]) -> list[bytes]:
    """Return the source text of each definition."""
    return [source[each.start_byte : each.end_byte] for each in definitions]


def spliced(source: bytes, replacements: Iterable[tuple[Symbol, bytes]]) -> bytes:
    """Return the source with the text of each symbol replaced. A symbol inside a replaced one is skipped."""
    pieces, at = [], 0
    for symbol, text in sorted(replacements, key=lambda each: (each[0].start_byte, -each[0].end_byte)):
        if symbol.start_byte >= at:
            pieces += [source[at : symbol.start_byte], text]
            at = symbol.end_byte
    return b"".join([*pieces, source[at:]])


def _with_python_comments(symbol: Symbol, source: bytes) -> Symbol:
    """Extend a symbol over the comment on its last line, and over later ones indented like its body."""
    end = (
        comment.end()
        if (comment := _COMMENT_AFTER["python"].match(source, symbol.end_byte))
        else symbol.end_byte
    )
    depth = symbol.start_byte - source.rfind(b"\n", 0, symbol.start_byte)
    deeper = re.compile(rb"(?:(?:[ \t]*\r?\n)+[ \t]{%d,}#[^\r\n]*)*" % depth).match(source, end)
    return replace(symbol, end_byte=deeper.end() if deeper else end)


def _with_doc_comments(symbol: Symbol, source: bytes) -> Symbol:
    """Extend a symbol over the comment on its last line, and over the comments directly above it."""
    end = (
        comment.end()
        if (comment := _COMMENT_AFTER["other"].match(source, symbol.end_byte))
        else symbol.end_byte
    )
    start = symbol.start_byte
    while (line := source.rfind(b"\n", 0, start)) >= 0 and not source[line:start].strip():
        above = source[source.rfind(b"\n", 0, line) + 1 : line]
        if _COMMENT_AFTER["other"].fullmatch(above.rstrip()):
            opening = line - len(above.lstrip())
        elif above.rstrip().endswith(b"*/"):
            opening = source.rfind(b"/*", 0, line)
        else:
            break
        is_alone = opening >= 0 and not source[source.rfind(b"\n", 0, opening) + 1 : opening].strip()
        if not is_alone or source.count(b"*/", opening, line) > 1:
            break
        start = opening
    return replace(symbol, start_byte=start, end_byte=end)
