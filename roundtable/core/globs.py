"""Glob patterns, and whether any path could match two of them. No file is looked at: it may not exist yet."""

import functools
import os.path
import re
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from roundtable.core.errors import ConfigError

MAX_ALTERNATIVES = 32
MAX_GLOB_CHARS = 256
MAX_SPELLED_OUT = 1024  # comparing two costs the product of their lengths, and the writer waits for it
_BRACES = re.compile(r"\{(?!(?<=\[\{)\])([^{},]*,[^{}]*)\}")  # but `[{]` is a brace itself
_TOKEN = re.compile(r"\*+|\[[!^]?+.[^\]]*\]|.", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[\]{}]")

Characters = tuple[tuple[int, int], ...]  # ranges of code points
Name = tuple[Characters | None, ...]  # None is `*`
Pattern = tuple[Name | None, ...]  # None is `**`
T = TypeVar("T")


def has_wildcard(text: str) -> bool:
    return bool(_WILDCARD.search(text))


def escape(path: str) -> str:
    return re.sub(r"[*?\[{]", r"[\g<0>]", path)


def alternatives(glob: str) -> list[str]:
    """With each `{a,b}` spelled out."""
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
    return [
        tuple(None if name == "**" else tuple(map(_token, _TOKEN.findall(name))) for name in each.split("/"))
        for each in alternatives(glob)
    ]


def literal_pattern(path: str) -> Pattern:
    return tuple(tuple(((ord(each), ord(each)),) for each in name) for name in path.split("/") if name != ".")


def literal_ends(glob: str) -> tuple[str, str]:
    """What every match starts with, and what its last name ends with."""
    spelled = alternatives(glob)
    starts = [_WILDCARD.split(each)[0] for each in spelled]
    ends = [_WILDCARD.split(each.rpartition("/")[2])[-1][::-1] for each in spelled]
    return os.path.commonprefix(starts), os.path.commonprefix(ends)[::-1]  # noqa: RUF071 (by character)


def intersect(one: Pattern, other: Pattern) -> bool:
    return _meet(one, other, lambda ours, theirs: _meet(ours, theirs, _share_a_character))


def _meet(one: Sequence[T | None], other: Sequence[T | None], agree: Callable[[T, T], bool]) -> bool:
    """Whether both can spell one thing. None stands for any run of items, for paths as for names."""
    pending, seen = [(0, 0)], set()
    while pending:
        if (place := pending.pop()) in seen:
            continue
        seen.add(place)
        i, j = place
        ours, theirs = one[i : i + 1], other[j : j + 1]
        if not ours and not theirs:
            return True
        if None in ours or None in theirs:  # the star ends here, or it takes the other's next item
            pending += [(i + 1, j)] * len(ours) + [(i, j + 1)] * len(theirs)
        elif ours and theirs and agree(ours[0], theirs[0]):  # type: ignore[arg-type]
            pending.append((i + 1, j + 1))
    return False


def _share_a_character(ours: Characters, theirs: Characters) -> bool:
    return any(max(low, start) <= min(high, end) for low, high in ours for start, end in theirs)


def _token(text: str) -> Characters | None:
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
