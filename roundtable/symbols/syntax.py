"""tree-sitter: imported when first needed, with a parser for each call, so any thread may ask."""

import bisect
import functools
import re
from importlib import resources
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query

DEEPEST_MATCH = 1000  # in nodes. A query's cost grows with the square of the depth

Captures = dict[str, "Node"]


class Syntax:
    """One parsed file."""

    def __init__(self, grammar: str, source: bytes) -> None:
        from tree_sitter import Parser

        self._grammar, self._source = grammar, source
        self._tree = Parser(_language(grammar)).parse(source)
        self._line_ends = [found.start() for found in re.finditer(b"\n", source)]

    def matches(self, *query_files: str) -> list[Captures]:
        """In the order of the patterns."""
        from tree_sitter import QueryCursor

        cursor = QueryCursor(_query(self._grammar, query_files))
        cursor.set_max_start_depth(DEEPEST_MATCH)
        found = sorted(cursor.matches(self._tree.root_node), key=lambda match: match[0])
        return [{name: nodes[0] for name, nodes in captures.items()} for _, captures in found]

    def text(self, node: "Node") -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")

    def line_at(self, offset: int) -> int:
        return bisect.bisect_left(self._line_ends, offset) + 1


@functools.cache
def _language(grammar: str) -> "Language":
    from tree_sitter_language_pack import get_language

    return get_language(cast(Any, grammar))


@functools.cache
def _query(grammar: str, files: tuple[str, ...]) -> "Query":
    from tree_sitter import Query

    folder = resources.files("roundtable.symbols") / "queries"
    return Query(_language(grammar), "\n".join((folder / f"{name}.scm").read_text("utf-8") for name in files))
