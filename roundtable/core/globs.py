"""Glob patterns, and a test of whether any path could match two of them.

The test uses only the patterns, because the files that they name may not exist yet.
"""

import functools
import os.path
import re
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from roundtable.core.errors import ConfigError

MAX_ALTERNATIVES = 32
MAX_GLOB_CHARS = 256
# The length of a glob with its braces expanded. Comparing two globs takes time in proportion to the product
# of their lengths, and the store's writer waits for the result.
MAX_SPELLED_OUT = 1024
_BRACES = re.compile(r"\{(?!(?<=\[\{)\])([^{},]*,[^{}]*)\}")  # `[{]` is a literal brace
_TOKEN = re.compile(r"\*+|\[[!^]?+.[^\]]*\]|.", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[\]{}]")

Characters = tuple[tuple[int, int], ...]  # ranges of code points
Name = tuple[Characters | None, ...]  # None is `*`
Pattern = tuple[Name | None, ...]  # None is `**`
T = TypeVar("T")


def has_wildcard(text: str) -> bool:
    """Return whether the text contains a character that is special in a glob."""
    return bool(_WILDCARD.search(text))


def escape(path: str) -> str:
    """Return a glob that matches only this path."""
    return re.sub(r"[*?\[{]", r"[\g<0>]", path)


def alternatives(glob: str) -> list[str]:
    """Expand each `{a,b}` in a glob, and return the resulting globs."""
    pending, found = [glob], list[str]()
    while pending:
        text = pending.pop()
        if braces := _BRACES.search(text):
            pending += [text[: braces.start()] + each + text[braces.end() :] for each in braces[1].split(",")]
        else:
            found.append(text)
        if len(found) + len(pending) > MAX_ALTERNATIVES:
            raise ConfigError(f"the braces of `{glob}` stand for more than {MAX_ALTERNATIVES} patterns")
    return found


@functools.lru_cache(4096)
def parse(glob: str) -> list[Pattern]:
    """Parse a glob into one pattern for each of its brace alternatives."""
    return [
        tuple(None if name == "**" else tuple(map(_token, _TOKEN.findall(name))) for name in each.split("/"))
        for each in alternatives(glob)
    ]


def literal_pattern(path: str) -> Pattern:
    """Return the pattern that matches only this path."""
    return tuple(tuple(((ord(each), ord(each)),) for each in name) for name in path.split("/") if name != ".")


def literal_ends(glob: str) -> tuple[str, str]:
    """Return the prefix that every matching path has, and the suffix that every matching file name has."""
    expanded = alternatives(glob)
    starts = [_WILDCARD.split(each)[0] for each in expanded]
    ends = [_WILDCARD.split(each.rpartition("/")[2])[-1][::-1] for each in expanded]
    return os.path.commonprefix(starts), os.path.commonprefix(ends)[::-1]  # noqa: RUF071 (by character)


def intersect(one: Pattern, other: Pattern) -> bool:
    """Return whether some path matches both patterns."""
    return _can_both_match(one, other, lambda ours, theirs: _can_both_match(ours, theirs, _share_a_character))


def _can_both_match(
    one: Sequence[T | None], other: Sequence[T | None], agree: Callable[[T, T], bool]
) -> bool:
    """Return whether some sequence matches both patterns.

    None stands for any run of items. The items are the names of a path, or the characters of a name.
    """
    pending, seen = [(0, 0)], set()
    while pending:
        if (place := pending.pop()) in seen:
            continue
        seen.add(place)
        i, j = place
        ours, theirs = one[i : i + 1], other[j : j + 1]
        if not ours and not theirs:
            return True
        if None in ours or None in theirs:  # a star ends here, or consumes the other pattern's next item
            pending += [(i + 1, j)] * len(ours) + [(i, j + 1)] * len(theirs)
        elif ours and theirs and agree(ours[0], theirs[0]):  # type: ignore[arg-type]
            pending.append((i + 1, j + 1))
    return False


def _share_a_character(ours: Characters, theirs: Characters) -> bool:
    return any(max(low, start) <= min(high, end) for low, high in ours for start, end in theirs)


def _token(text: str) -> Characters | None:
    """Return the characters that one token (a character, `?` or `[...]`) matches, or None for `*`."""
    if text[0] == "*":
        return None
    if len(text) == 1:
        return ((0, sys.maxunicode),) if text == "?" else ((ord(text), ord(text)),)
    negated = text[1] in "!^"
    spans = re.findall(r"(.)(?:-(.))?", text[1 + negated : -1], re.DOTALL)
    ranges = sorted((ord(low), ord(high or low)) for low, high in spans)
    if any(low > high for low, high in ranges):
        raise ConfigError(f"the range in `{text}` runs backwards")
    if not negated:
        return tuple(ranges)
    gaps, start = [], 0
    for low, high in ranges:
        gaps.append((start, low - 1))
        start = max(start, high + 1)
    return (*gaps, (start, sys.maxunicode))
