"""Tests inside Python and JavaScript source: doctests, and vitest's `if (import.meta.vitest)` blocks."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from roundtable.checks.test_code.mixed.spans import Key, Span, SpanFormat, without_layout
from roundtable.checks.test_code.syntax import roots, text_of, walk
from roundtable.symbols import languages

if TYPE_CHECKING:
    from tree_sitter import Node

_DEFINITIONS = ("function_definition", "class_definition")
_EXAMPLE = re.compile(rb"(?m)^[ \t]*>>>.*(?:\n[ \t]*\S.*)*")


class _Doctests(SpanFormat):
    def scan(self, source: bytes) -> Iterator[Span]:
        for node in walk(languages.PYTHON, source):
            if node.type == "module" or node.type in _DEFINITIONS:
                body = node.child_by_field_name("body") or node
                first = next((each for each in body.named_children if each.type != "comment"), None)
                if first and re.match(rb"""(?i)[ru]?["']""", written := text_of(first, source)):
                    examples = without_layout(b"".join(_EXAMPLE.findall(written.strip(b"rRuU\"'"))))
                    yield Span(_scope(node, source), first.start_byte, first.end_byte, examples, None)


def _scope(node: "Node | None", source: bytes) -> Key:
    found = []
    while node:
        found.append(text_of(node.child_by_field_name("name"), source))
        node = node.parent
    return tuple(filter(None, found))


class _Vitest(SpanFormat):
    def scan(self, source: bytes) -> Iterator[Span]:
        for node in (each for root in roots(languages.TSX, source) for each in root.named_children):
            if b"import.meta.vitest" in text_of(node.child_by_field_name("condition"), source):
                yield Span((), node.start_byte, node.end_byte, without_layout(text_of(node, source)))


DOCTESTS, VITEST = _Doctests(), _Vitest()
