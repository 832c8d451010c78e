"""Checking that a change stays inside some symbols, by parsing both versions rather than by line numbers."""

from collections.abc import Collection

from roundtable.core.text import listing, one_line
from roundtable.patches.outline import Outline, outline, spliced, texts

Scope = tuple[str, ...]


def changes_outside(path: str, before: bytes, after: bytes, allowed: Collection[Scope]) -> str | None:
    """Describe what a change touches outside the `allowed` symbols, or return None if it stays inside.

    Deleting an allowed symbol, or adding an overload of it, counts as inside.
    """
    old, new = outline(path, before), outline(path, after)
    others = [
        scope
        for scope in sorted(old.keys() | new.keys())
        if not any(scope[: len(each)] == each[: len(scope)] for each in allowed)  # not nested either way
        and texts(before, old.get(scope, ())) != texts(after, new.get(scope, ()))
    ]
    holders = {scope[:-1] for scope in others}
    if innermost := [scope for scope in others if scope not in holders]:
        return listing((".".join(scope) for scope in innermost), 5)
    rest_before, rest_after = _lines_outside(before, old, allowed), _lines_outside(after, new, allowed)
    if rest_before == rest_after:
        return None
    pairs = zip([*rest_before, b""], [*rest_after, b""], strict=False)
    was, now = next(pair for pair in pairs if pair[0] != pair[1])
    line = now if len(rest_after) >= len(rest_before) else was
    return f"the line `{one_line(line.decode(errors='replace'), 80)}`, which is in none of your symbols"


def changed_among(path: str, before: bytes, after: bytes, scopes: Collection[Scope]) -> set[Scope]:
    """Return those of `scopes` whose text differs between the two versions."""
    old, new = outline(path, before), outline(path, after)
    return {
        scope for scope in scopes if texts(before, old.get(scope, ())) != texts(after, new.get(scope, ()))
    }


def _lines_outside(source: bytes, symbols: Outline, allowed: Collection[Scope]) -> list[bytes]:
    """Return the lines outside the allowed symbols.

    Blank lines are left out, because deleting a symbol also deletes the blank lines around it.
    """
    rest = spliced(source, [(each, b"") for scope in allowed for each in symbols.get(scope, ())])
    return [line for line in rest.split(b"\n") if line.strip()]
