"""Finding a symbol by the name that a person or a model gives it."""

import difflib
import re
from collections.abc import Collection, Sequence

from roundtable.core.errors import RoundtableError
from roundtable.core.text import listing, one_line
from roundtable.symbols.extraction import MAX_NAME_CHARS
from roundtable.symbols.languages import is_supported
from roundtable.symbols.source import Symbol

NAMES_SHOWN = 10
_NORMALIZATIONS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^\((?:\w+ +)?\*?([^()]+)\)[. ]*", r"\1."),  # (*Server).Start, (s *Server) Start
        (r"\(.*", ""),  # f(), add(int, int)
        (r"^<(.+) as .+>(?=::)", r"\1"),  # <Foo as Display>::fmt
        (r"<.*>|(?<=\w)\[.*\]", ""),  # Stack<T>::push, Stack[T].Push
        (r"::|(?<=\w)#|\.prototype\.", "."),
        (r"\.+", "."),
        (r"^[*&]|\s", ""),
    )
]


def named(symbols: Sequence[Symbol], name: str, path: str) -> list[Symbol]:
    """Return all definitions with a name, such as overloads, or a type and its impl blocks.

    Other spellings, like `Type::method` or an unambiguous last part, are accepted. An unknown or ambiguous
    name raises an error with suggestions.
    """
    names = dict.fromkeys(symbol.name for symbol in symbols)
    meant = name if name in names else _resolve_name(name[:MAX_NAME_CHARS], names, path)
    return [symbol for symbol in symbols if symbol.name == meant]


def _resolve_name(spelling: str, names: Collection[str], path: str) -> str:
    wanted = spelling.strip()
    for pattern, replacement in _NORMALIZATIONS:
        wanted = pattern.sub(replacement, wanted)
    if wanted in names:
        return wanted
    members = [name for name in names if name.endswith(f".{wanted}")]
    if len(members) == 1:
        return members[0]
    shown = one_line(spelling, 100)
    if members:
        choices = listing(members, NAMES_SHOWN)
        raise RoundtableError(f"`{shown}` is ambiguous in {path}; use one of: {choices}")
    raise RoundtableError(f"there is no symbol `{shown}` in {path}; {_advice(wanted, names, path)}")


def _advice(wanted: str, names: Collection[str], path: str) -> str:
    if not is_supported(path):
        return "symbols are not read from files of this type, so name the whole file"
    if not names:
        return "none can be made out in it, so name the whole file"
    if near := _near(wanted, names):
        return f"the nearest are: {', '.join(near)}"
    return f"it has: {listing(names, NAMES_SHOWN)}"


def _near(wanted: str, names: Collection[str]) -> list[str]:
    """Return the names that resemble `wanted`, as a whole or in their last part (the class may be wrong)."""
    by_spelling: dict[str, list[str]] = {}
    for name in names:
        for spelling in {name.lower(), _last_part(name)}:
            by_spelling.setdefault(spelling, []).append(name)
    near = (
        name
        for asked in dict.fromkeys((wanted.lower(), _last_part(wanted)))
        for spelling in difflib.get_close_matches(asked, by_spelling, NAMES_SHOWN // 2)
        for name in by_spelling[spelling]
    )
    return list(dict.fromkeys(near))[:NAMES_SHOWN]


def _last_part(name: str) -> str:
    return name.rpartition(".")[2].lower()
