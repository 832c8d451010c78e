"""Walking the syntax of a file that may not be valid."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from roundtable.symbols.languages import Language
from roundtable.symbols.syntax import Syntax, Unparsable

if TYPE_CHECKING:
    from tree_sitter import Node

_BRACE_OR_SKIPPED = re.compile(
    rb'''[{}]|"""[\s\S]*?"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|//.*|/\*[\s\S]*?\*/'''
)


def roots(language: Language, source: bytes) -> list["Node"]:
    """Return the file's syntax tree, in several pieces if it has errors, and in none if it is too hard."""
    try:
        return Syntax(language, source).roots()
    except Unparsable:
        return []


def walk(language: Language, source: bytes) -> Iterator["Node"]:
    """Yield every named node, in source order."""
    waiting = roots(language, source)[::-1]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.named_children)


def text_of(node: "Node | None", source: bytes) -> bytes:
    return source[node.start_byte : node.end_byte] if node else b""


def block_end(source: bytes, start: int) -> int:
    """Return the offset after the first `{ }` block from `start`, in a language like Kotlin or Groovy."""
    depth = 0
    for token in _BRACE_OR_SKIPPED.finditer(source, start):
        depth += (token[0] == b"{") - (token[0] == b"}")
        if token[0] == b"}" and depth <= 0:
            return token.end()
    return len(source)
