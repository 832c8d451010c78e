"""A wrapper around tree-sitter, which is imported when first needed.

Each file gets its own parser, so any thread may use this. It runs inside an actor, so no file may crash it or
occupy it for long.
"""

import bisect
import functools
import itertools
import re
import time
from collections.abc import Iterator
from importlib import resources
from typing import TYPE_CHECKING, Any, cast

from roundtable.symbols.languages import PYTHON, Language
from roundtable.symbols.recovery import restart_offsets, with_brackets_on_one_line

if TYPE_CHECKING:
    from tree_sitter import Language as Grammar
    from tree_sitter import Node, Query

CPU_SECONDS = 10.0  # for one file
DEEPEST_MATCH = 1000  # in nodes
_BYTES_A_READ = 1024
# The Python grammar overflows a buffer at 384 levels of indentation. Python itself allows only 100.
_MAX_INDENTATIONS = 300
_INDENTATION = re.compile(rb"[\n\r\f\0]((?:[ \t]|\\\r?\n)++)")

Captures = dict[str, "Node"]


class Unparsable(Exception):
    """The parser cannot safely finish this file. A partial tree would give symbols wrong ends."""


class Syntax:
    """Parses one file and runs queries on it, within a limit on CPU time."""

    def __init__(self, language: Language, source: bytes) -> None:
        self._language, self._source = language, source
        self._deadline = time.thread_time() + CPU_SECONDS

    def matches(self, *query_files: str) -> Iterator[Captures]:
        """Yield the captures of each match, in pattern order. The caller's time counts towards the limit."""
        from tree_sitter import QueryCursor

        cursor = QueryCursor(_query(self._language.grammar, query_files))
        cursor.set_max_start_depth(DEEPEST_MATCH)
        found = []
        for root in self.roots():
            found += cursor.matches(root, progress_callback=self._is_out_of_time)
        for _, captures in sorted(found, key=lambda match: match[0]):
            if self._is_out_of_time():
                raise Unparsable
            yield {name: nodes[0] for name, nodes in captures.items()}

    def text(self, node: "Node") -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")

    def line_at(self, offset: int) -> int:
        """Return the number, from 1, of the line that contains a byte offset."""
        return bisect.bisect_left(self._line_ends, offset) + 1

    @functools.cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer(b"\n", self._source)]

    def roots(self) -> list["Node"]:
        """Parse the file into one tree or, if it has errors, into pieces so that no error spreads."""
        source, is_python = self._source, self._language is PYTHON
        if is_python and len(set(_INDENTATION.findall(source))) > _MAX_INDENTATIONS:
            raise Unparsable
        root = self._parse(source, 0, len(source))
        if root.has_error and is_python and (joined := with_brackets_on_one_line(source)) != source:
            root = self._parse(source := joined, 0, len(source))
        cuts = sorted({0, *restart_offsets(source, root, self._language.keywords)})
        if len(cuts) == 1:
            return [root]
        return [self._parse(source, start, end) for start, end in itertools.pairwise([*cuts, len(source)])]

    def _parse(self, source: bytes, start: int, end: int) -> "Node":
        from tree_sitter import Parser, Range

        def read(offset: int, _point: object) -> bytes:  # only a parse that reads in pieces can be cancelled
            return source[offset : offset + _BYTES_A_READ]

        piece = Range((0, 0), (end - start, 0), start, end)  # its rows are never looked at
        parser = Parser(_grammar(self._language.grammar), included_ranges=[piece])
        try:
            return parser.parse(read, progress_callback=self._is_out_of_time).root_node
        except ValueError:
            raise Unparsable from None

    def _is_out_of_time(self, *_progress: object) -> bool:
        """Return whether the time is up.

        tree-sitter holds the GIL while it works, so its calls to this also let other threads run.
        """
        return time.thread_time() > self._deadline


@functools.cache
def _grammar(name: str) -> "Grammar":
    from tree_sitter_language_pack import get_language

    return get_language(cast(Any, name))


@functools.cache
def _query(grammar: str, files: tuple[str, ...]) -> "Query":
    from tree_sitter import Query

    folder = resources.files("roundtable.symbols") / "queries"
    return Query(_grammar(grammar), "\n".join((folder / f"{name}.scm").read_text("utf-8") for name in files))
