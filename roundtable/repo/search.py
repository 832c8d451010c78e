"""Searching a project for text in its files, and for file and symbol names."""

import re
from collections.abc import Iterator, Mapping
from functools import partial

from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.repo.scan import Hit, ScanPage, scan_files
from roundtable.repo.visible import VisibleFiles
from roundtable.symbols import Symbol, is_supported, symbols_in

MAX_LINE_LENGTH = 300
# The limits of `names_matching`. They are in bytes, not seconds, so that its answer is the same each time.
MAX_BYTES_READ, MAX_BYTES_PARSED = 128 * 2**20, 8 * 2**20


def search(files: VisibleFiles, query: str, under: str, limit: int, cursor: str | None) -> ScanPage:
    """Return one page of the lines under a path that contain `query`.

    The query is plain text, because a caller's regular expression could run for ever. The search is
    case-sensitive only if the query has a capital letter.
    """
    pattern = re.compile(re.escape(query), re.IGNORECASE if query == query.lower() else re.NOFLAG)
    return scan_files(files, files.named_by(under), partial(_lines_holding, pattern), limit, cursor)


def _lines_holding(pattern: re.Pattern[str], path: str, source: bytes) -> Iterator[Hit]:
    text = source.decode("utf-8-sig", errors="replace")
    line, next_line_at = 0, 0
    while found := pattern.search(text, next_line_at):
        line += 1 + text.count("\n", next_line_at, found.start())
        start = text.rfind("\n", 0, found.start()) + 1
        next_line_at = text.find("\n", found.start()) + 1 or len(text)
        yield Hit(path, line, _around(text[start:next_line_at].rstrip("\r\n"), found.start() - start))


def _around(line: str, column: int) -> str:
    """Shorten a long line to the part around a column, with an ellipsis where it was cut."""
    start = max(0, min(column - MAX_LINE_LENGTH // 4, len(line) - MAX_LINE_LENGTH))
    end = start + MAX_LINE_LENGTH
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))


def names_matching(root: Root, env: Mapping[str, str], query: str) -> Iterator[tuple[str, Symbol | None]]:
    """Yield the files whose path contains the query, then the symbols whose name does, ignoring case."""
    files, wanted = VisibleFiles(root, env), query.casefold()
    paths = files.every()
    yield from ((path, None) for path in paths if wanted in path.casefold())
    for path, source in _sources_holding(re.findall(r"\w+", wanted), files, paths):
        first_of: dict[str, Symbol] = {}
        for symbol in symbols_in(path, source):
            first_of.setdefault(symbol.name, symbol)
        yield from ((path, symbol) for name, symbol in first_of.items() if wanted in name.casefold())


def _sources_holding(words: list[str], files: VisibleFiles, paths: list[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the source files that contain all the words. Only those can define a matching name.

    Reading a file is far cheaper than parsing it.
    """
    read = parsed = 0
    for path in filter(is_supported, paths):
        if read > MAX_BYTES_READ or parsed > MAX_BYTES_PARSED:
            return
        try:
            source = files.read(path)
        except RoundtableError:
            continue
        read += len(source)
        text = source.decode(errors="replace").casefold()
        if all(word in text for word in words):
            parsed += len(source)
            yield path, source
