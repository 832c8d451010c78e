"""Extracting the imports of a source file, as they are written there."""

import re
from typing import TYPE_CHECKING, NamedTuple

from roundtable.symbols.languages import RUST, language_of
from roundtable.symbols.syntax import Captures, Syntax, Unparsable

if TYPE_CHECKING:
    from tree_sitter import Node

_QUOTES_AND_GAPS = re.compile(r"""["'`\\\r\n]|(?<=[.:])\s+""")


class Import(NamedTuple):
    """One imported module, not yet resolved to a file."""

    line: int
    module: str
    member: str = ""  # Python's `from module import member`, which may be a module too; Java's `*`
    within: tuple[str, ...] = ()  # the `mod` blocks around a Rust import, outermost first


def imports_in(path: str, source: bytes) -> list[Import]:
    """Return a file's imports in source order. Empty if the file is unsupported or cannot be parsed."""
    if not (language := language_of(path)):
        return []
    syntax = Syntax(language, source)
    read = _rust_import if language is RUST else _import
    try:
        return sorted({read(captures, syntax) for captures in syntax.matches(f"imports/{language.family}")})
    except Unparsable:
        return []


def _import(captures: Captures, syntax: Syntax) -> Import:
    module, member = captures["module"], captures.get("member")
    return Import(syntax.line_at(module.start_byte), _plain(module, syntax), _plain(member, syntax))


def _rust_import(captures: Captures, syntax: Syntax) -> Import:
    """Build the full path of a Rust import: `c` in `use a::{b, c}` is `a::c`, and `mod c;` is `self::c`."""
    ((role, leaf),) = captures.items()
    parts = ["self"] * (role == "submodule") + [_plain(leaf, syntax)]
    within: list[str] = []
    node: Node | None = leaf
    while node := node and node.parent:
        if node.type == "scoped_use_list" and (stem := node.child_by_field_name("path")):
            parts.insert(0, _plain(stem, syntax))
        elif node.type == "mod_item" and node.child_by_field_name("body"):
            within.insert(0, _plain(node.child_by_field_name("name"), syntax))
    module = "::".join(parts).removesuffix("::self")
    return Import(syntax.line_at(leaf.start_byte), module, within=tuple(within))


def _plain(node: "Node | None", syntax: Syntax) -> str:
    return _QUOTES_AND_GAPS.sub("", syntax.text(node)) if node else ""
