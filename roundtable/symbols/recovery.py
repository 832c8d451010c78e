"""Two ways to parse a file again after the parser found errors. Both keep every byte offset unchanged."""

import bisect
import io
import itertools
import re
import tokenize
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

_AS_ASCII = bytes(range(128)) + b"x" * 128  # so that a column is a byte
_DEPTH_CHANGE = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def with_brackets_on_one_line(python: bytes) -> bytes:
    """Return Python source with the line breaks and comments inside brackets replaced by spaces.

    Python ignores indentation inside brackets, but the grammar sometimes does not, and ends the block early.
    """
    lines = io.BytesIO(python.translate(_AS_ASCII)).readlines()
    line_starts = [0, *itertools.accumulate(map(len, lines))]
    joined, depth = bytearray(python), 0
    try:
        for token in tokenize.generate_tokens(map(bytes.decode, lines).__next__):
            if token.type == tokenize.OP:
                depth += _DEPTH_CHANGE.get(token.string, 0)
            elif depth and token.type in (tokenize.NL, tokenize.COMMENT):
                start = line_starts[token.start[0] - 1] + token.start[1]
                joined[start : start + len(token.string)] = b" " * len(token.string)
    except (tokenize.TokenError, SyntaxError):
        return python
    return bytes(joined)


def restart_offsets(source: bytes, root: "Node", keywords: str) -> Iterator[int]:
    """Yield the offsets of unindented definitions in broken code, where parsing can start afresh.

    Otherwise one unclosed bracket would swallow the rest of the file.
    """
    broken = [root] if root.is_error else [child for child in root.children if child.has_error]
    if not broken:
        return
    at_the_margin = re.compile(rf"^(?:(@|#\[)|(?:{keywords})\s)".encode(), re.MULTILINE)
    ends, is_decorated = [node.end_byte for node in broken], False
    for found in at_the_margin.finditer(source, 0, ends[-1]):
        if not is_decorated and broken[bisect.bisect_right(ends, found.start())].start_byte <= found.start():
            yield found.start()
        is_decorated = bool(found[1])
