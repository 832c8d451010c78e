"""Turning the matches of tree-sitter queries into symbols.

A pattern captures a definition under the name of its kind, such as `@class`. The symbol is named by the
`@name` capture, by the first type in the `@receiver` capture, or by both.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from roundtable.symbols.languages import Language, language_of
from roundtable.symbols.source import Symbol
from roundtable.symbols.syntax import Captures, Syntax, Unparsable

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_NAME_CHARS = 500
_KINDS_WITH_METHODS = {"class", "impl", "trait"}
_TYPE_NAMES = {"type_identifier", "primitive_type"}
_LIST_PUNCTUATION = {"(", ","}
_NOT_PART_OF_A_NAME = re.compile(r"""\s|["'`]|^r#|^(?:module\.)?exports\.|^this\.|\.prototype(?=\.)""")


class _Definition(NamedTuple):
    kind: str
    name: str  # without the names of the enclosing definitions
    start: int
    end: int


def symbols_in(path: str, source: bytes) -> list[Symbol]:
    """Return a file's symbols in source order. With syntax errors, return those that can be recognised."""
    if not (language := language_of(path)):
        return []
    syntax = Syntax(language, source)
    try:
        definitions = sorted(_definitions(syntax, language), key=lambda each: (each.start, -each.end))
    except Unparsable:
        return []
    return list(_nested(definitions, syntax))


def _definitions(syntax: Syntax, language: Language) -> Iterator[_Definition]:
    seen: set[int] = set()
    for captures in syntax.matches(*language.queries):
        (kind,) = captures.keys() - {"name", "receiver"}
        node = captures[kind]
        if node.id not in seen and (name := _own_name(captures, syntax)):
            seen.add(node.id)
            whole = _wrapped(node, language)
            yield _Definition(kind, name, _start_of(whole, language), _end_of(whole))


def _nested(definitions: list[_Definition], syntax: Syntax) -> Iterator[Symbol]:
    """Yield the definitions as symbols, each with the scope of those around it.

    Scopes come from byte positions alone, so they agree with the text even after a parse error.
    """
    around: list[Symbol] = []
    scope_of: dict[str, tuple[str, ...]] = {}
    left_out_until = 0
    for kind, own_name, start, end in definitions:
        if start < left_out_until:
            continue
        while around and around[-1].end_byte <= start:
            around.pop()
        scope = (*around[-1].scope, own_name) if around else (own_name,)
        name = ".".join(scope)
        if len(name) > MAX_NAME_CHARS or scope_of.setdefault(name, scope) != scope:
            left_out_until = end  # no claim could name it; a claim on its parent covers it
            continue
        if kind == "function" and around and around[-1].kind in _KINDS_WITH_METHODS:
            kind = "method"
        around.append(Symbol(kind, name, scope, syntax.line_at(start), syntax.line_at(end - 1), start, end))
        yield around[-1]


def _own_name(captures: Captures, syntax: Syntax) -> str:
    parts = [_type_name(captures["receiver"])] if "receiver" in captures else []
    parts += [captures["name"]] if "name" in captures else []
    words = [_NOT_PART_OF_A_NAME.sub("", syntax.text(part)) for part in parts]
    return ".".join(words) if all(word and word.isprintable() for word in words) else ""


def _type_name(written: "Node") -> "Node":
    """Return the node that names a type: `Stack` in `*Stack[T]` or in `&'a mut util::Stack<T>`."""
    waiting = [written]
    while waiting:
        if (node := waiting.pop()).type in _TYPE_NAMES:
            return node
        waiting += reversed(node.named_children)
    return written


def _wrapped(node: "Node", language: Language) -> "Node":
    """Return the outermost wrapper of a definition, such as its `export` statement, or the node itself."""
    while (parent := node.parent) and parent.type in language.wrappers and not _is_a_list(parent):
        node = parent
    return node


def _is_a_list(node: "Node") -> bool:
    """Return whether a node declares several names, like `let a, b`, so that its keyword is shared."""
    children = map(node.child, range(node.child_count))
    return any(child and child.type in _LIST_PUNCTUATION for child in children)


def _start_of(node: "Node", language: Language) -> int:
    """Return the byte offset at which a definition starts, including its decorators or attributes."""
    start, earlier = node.start_byte, node.prev_sibling
    while earlier and (earlier.type in language.prefixes or earlier.is_extra):
        if not earlier.is_extra:
            start = earlier.start_byte
        earlier = earlier.prev_sibling
    return start


def _end_of(node: "Node") -> int:
    """Return where a node's code ends, without trailing comments.

    A Python block includes the comments after it, though they may be about what follows.
    """
    while code := [child for child in node.children if _is_code(child)]:
        node = code[-1]
    return node.end_byte


def _is_code(node: "Node") -> bool:
    return node.end_byte > node.start_byte and (node.is_error or not node.is_extra)
