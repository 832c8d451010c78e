"""tree-sitter: imported when first needed, with a parser for each file, so any thread may ask.

It runs inside an actor, so no file may crash it or keep it for long.
"""

import bisect
import functools
import re
import time
from collections.abc import Iterator
from importlib import resources
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query, Tree

CPU_SECONDS = 10.0  # for one file
DEEPEST_MATCH = 1000  # in nodes
_BYTES_A_READ = 1024
# The Python grammar writes past a buffer at 384 levels or more. Python itself stops at 100.
_MOST_INDENTATIONS = 300
_INDENTATION = re.compile(rb"[\n\r\f\0]((?:[ \t]|\\\r?\n)++)")

Captures = dict[str, "Node"]


class Unparsable(Exception):
    """The parser cannot safely finish this file, and half a tree would give false ends."""


class Syntax:
    """One file."""

    def __init__(self, grammar: str, source: bytes) -> None:
        self._grammar, self._source = grammar, source
        self._deadline = time.thread_time() + CPU_SECONDS

    def matches(self, *query_files: str) -> Iterator[Captures]:
        """In the order of the patterns. What the caller does with each counts towards the deadline."""
        from tree_sitter import QueryCursor

        cursor = QueryCursor(_query(self._grammar, query_files))
        cursor.set_max_start_depth(DEEPEST_MATCH)
        found = cursor.matches(self._parse().root_node, progress_callback=self._is_late)
        for _, captures in sorted(found, key=lambda match: match[0]):
            if self._is_late():
                raise Unparsable
            yield {name: nodes[0] for name, nodes in captures.items()}

    def text(self, node: "Node") -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")

    def line_at(self, offset: int) -> int:
        return bisect.bisect_left(self._line_ends, offset) + 1

    @functools.cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer(b"\n", self._source)]

    def _parse(self) -> "Tree":
        from tree_sitter import Parser

        if self._grammar == "python" and len(set(_INDENTATION.findall(self._source))) > _MOST_INDENTATIONS:
            raise Unparsable
        try:  # only a parse that reads in pieces can be cancelled
            return Parser(_language(self._grammar)).parse(self._read, progress_callback=self._is_late)
        except ValueError:
            raise Unparsable from None

    def _read(self, offset: int, _point: object) -> bytes:
        return self._source[offset : offset + _BYTES_A_READ]

    def _is_late(self, *_progress: object) -> bool:
        """tree-sitter holds the interpreter's lock; its calls to this also let other threads run."""
        return time.thread_time() > self._deadline


@functools.cache
def _language(grammar: str) -> "Language":
    from tree_sitter_language_pack import get_language

    return get_language(cast(Any, grammar))


@functools.cache
def _query(grammar: str, files: tuple[str, ...]) -> "Query":
    from tree_sitter import Query

    folder = resources.files("roundtable.symbols") / "queries"
    return Query(_language(grammar), "\n".join((folder / f"{name}.scm").read_text("utf-8") for name in files))
