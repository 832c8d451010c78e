"""Rust source, with its `#[cfg(test)]` and `#[test]` items and the examples in its documentation."""

import posixpath
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from roundtable.checks.test_code.mixed.spans import TOP, Key, Opening, Span, SpanFormat, without_layout
from roundtable.checks.test_code.snapshot import Snapshot, to_bytes
from roundtable.checks.test_code.syntax import roots, text_of
from roundtable.symbols import languages

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_DEPTH = 50  # of modules
TEST_ATTRIBUTE = re.compile(rb"#\[\s*(\w+::)*(\w*test|test_case|quickcheck)\b")
_ONLY_IN_TESTS = re.compile(rb"#!?\[cfg\((all\(([^()]|\([^()]*\))*?)?\b(doc)?test[,)]")
_DOC_COMMENT = re.compile(rb"//[/!]|/\*[*!]")
_EXAMPLE = re.compile(rb"(?s)(```|~~~)(.*?)(?:\1|\Z)")
_NOT_RUST = re.compile(rb"\s*(text|txt|toml|json|ya?ml|sh|bash|shell|console|ignore)\b")


class _Rust(SpanFormat):
    def scan(self, source: bytes) -> Iterator[Span | Opening]:
        yield from _scan(
            [node for root in roots(languages.RUST, source) for node in root.children], source, TOP, 0
        )


RUST = _Rust()


def _scan(nodes: list["Node"], source: bytes, scope: Key, start: int) -> Iterator[Span | Opening]:
    """Scan the items of a file, a module or an `impl`. `start` is the offset at which they begin."""
    inner = [node for node in nodes if text_of(node, source)[:3] in (b"//!", b"/*!")]
    yield _documentation((*scope, b"!"), inner, start, source)
    before: list[Node] = []  # the attributes and documentation of the next item
    for node in nodes:
        if node.type == "attribute_item" or (
            node not in inner and _DOC_COMMENT.match(source, node.start_byte)
        ):
            before.append(node)
        elif node.is_named and not node.type.endswith("comment"):
            yield from _item(node, before, source, scope)
            before = []


def _item(node: "Node", before: list["Node"], source: bytes, scope: Key) -> Iterator[Span | Opening]:
    named = (text_of(node.child_by_field_name(field), source) for field in ("name", "trait", "type"))
    key = (*scope, b" ".join([node.type.encode(), next(named) or b" ".join(named)]))
    start = (before or [node])[0].start_byte
    attributes = [without_layout(text_of(each, source)) for each in before if each.type == "attribute_item"]
    if any(_ONLY_IN_TESTS.match(each) or TEST_ATTRIBUTE.match(each) for each in attributes):
        yield Span(key, start, node.end_byte, without_layout(source[start : node.end_byte]), scope)
        return
    yield _documentation(
        (*key, b"/"), [each for each in before if each.type != "attribute_item"], start, source
    )
    body = node.child_by_field_name("body")
    if body and body.type == "declaration_list" and len(scope) < MAX_DEPTH:
        yield Opening(key, body.end_byte - 1)
        yield from _scan(body.children, source, key, body.start_byte + 1)


def _documentation(key: Key, comments: list["Node"], start: int, source: bytes) -> Span:
    """Return the span of an item's documentation, which is empty and at `start` if it has none."""
    if not comments:
        return Span(key, start, start, b"", None)
    start, end = comments[0].start_byte, comments[-1].end_byte
    examples = (found[2] for found in _EXAMPLE.finditer(source, start, end) if not _NOT_RUST.match(found[2]))
    return Span(key, start, end, without_layout(b"```".join(examples)), None)


def doc_tests(source: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield each documentation that has examples, with the name of its item and " (doc)", as a run has it."""
    for span in RUST.scan(source):
        if isinstance(span, Span) and span.parent is None and span.content:
            item = span.key[-2].split()[-1].decode(errors="replace") if len(span.key) > 1 else ""
            yield f"{item} (doc)".strip(), source[span.start : span.end]


def is_test_module(path: str, commit: Snapshot) -> bool:
    """Return whether a whole file is compiled only for the tests, as with `#[cfg(test)] mod helpers;`."""
    if re.search(r"(?m)^#!\[cfg\(test\)\]", commit.text(path)):
        return True
    module = path.removesuffix(".rs").removesuffix("/mod")
    while "/" in module:
        module, name = posixpath.split(module)
        declared = re.compile(rb"(?s)#\[.*mod" + re.escape(to_bytes(name)) + b";")
        for parent in (f"{module}.rs", f"{module}/mod.rs", f"{module}/lib.rs", f"{module}/main.rs"):
            text = commit.text(parent)
            if f"mod {name};" in text and any(map(declared.fullmatch, RUST.test_side(text))):
                return True
    return False
