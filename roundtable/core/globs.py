"""The one dialect of globs that users and agents write. docs/configuration.md describes it under "Globs".

Everything rests on `intersect`, which compares two patterns alone, because a claim may name files that do
not exist yet. A path is a pattern with no wildcard.
"""

import functools
import os.path
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from roundtable.core.errors import ConfigError
from roundtable.core.spelling import fold_letter

MAX_ALTERNATIVES = 32
MAX_GLOB_CHARS = 256
# The length of a glob with its braces expanded. Comparing two globs takes time in proportion to the product
# of their lengths, and the store's writer waits for the result.
MAX_SPELLED_OUT = 1024
_FOLDED_PER_RANGE = 256  # more than an alphabet has, and few enough for the writer to wait for
_BRACES = re.compile(r"\{(?!(?<=\[\{)\])([^{},]*,[^{}]*)\}")  # `[{]` is a literal brace
_TOKEN = re.compile(r"\*+|\[[!^]?+.[^\]]*\]|.", re.DOTALL)
_NEGATED_SET = re.compile(r"\[[!^]")
_ESCAPE = re.compile(r"\[[*?\[{]\]")
_TOKEN_WITHOUT_SETS = re.compile(rf"\*+|{_ESCAPE.pattern}|.", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[\]{}]")

Characters = tuple[tuple[int, int], ...]  # ranges of code points
Reading = tuple[Characters | None, ...]  # None is `*`
Name = tuple[Reading, ...]  # with its brackets read as sets, and then as they are spelled
Pattern = tuple[Name | None, ...]  # None is `**`
T = TypeVar("T")


def has_wildcard(text: str) -> bool:
    """Return whether the text contains a character that is special in a glob."""
    return bool(_WILDCARD.search(text))


def escape(path: str) -> str:
    """Return a glob for this path, in which no character is special."""
    return re.sub(r"[*?\[{]", r"[\g<0>]", path)


def matching(paths: Iterable[str], globs: Iterable[str], *, any_case: bool = False) -> list[str]:
    """Return the paths that a setting's list of globs covers.

    As in .gitignore, a folder covers everything in it, and a name with no slash matches at any depth.
    """
    patterns = [pattern for glob in globs for pattern in _covered_by(glob)]

    def is_covered(path: str) -> bool:
        wanted = literal_pattern(path)
        return any(intersect(pattern, wanted, any_case=any_case) for pattern in patterns)

    return list(filter(is_covered, paths)) if patterns else []


def find(folder: Path, glob: str) -> list[Path]:
    """Return the files and folders that a glob matches, starting from `folder`. `.git` is not searched.

    If something is named exactly as the glob is spelled, nothing else is returned.
    """
    if os.path.exists(exact := folder / glob):  # noqa: PTH110 (it never raises)
        return [exact]
    found = (path for each in spelled_out(glob) for path in _find(folder, _names(each)))
    return sorted(set(found))


def spelled_out(glob: str) -> list[str]:
    """Return a glob's brace alternatives as plain paths from the top: no `./`, and no slash at either end."""
    return ["/".join(_names(each)) for each in alternatives(with_slashes(glob))]


def with_slashes(glob: str) -> str:
    """Return a glob with no backslash. One is a Windows separator, unless it escapes a pair of brackets."""
    return re.sub(r"\\\[([^/\\]*)\\\]", r"[\1]", glob).replace("\\", "/")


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
    return [_pattern(each.split("/")) for each in alternatives(glob)]


def literal_pattern(path: str) -> Pattern:
    """Return the pattern that matches only this path."""
    names = (name for name in _composed(path).split("/") if name != ".")
    return tuple((tuple(map(_character, name)),) * 2 for name in names)


def literal_ends(glob: str) -> tuple[str, str]:
    """Return the prefix that every matching path has, and the suffix that every matching file name has."""
    expanded = alternatives(glob)
    starts = [_WILDCARD.split(each)[0] for each in expanded]
    ends = [_WILDCARD.split(each.rpartition("/")[2])[-1][::-1] for each in expanded]
    return os.path.commonprefix(starts), os.path.commonprefix(ends)[::-1]  # noqa: RUF071 (by character)


def intersect(one: Pattern, other: Pattern, *, any_case: bool = False) -> bool:
    """Return whether some path matches both patterns."""
    if any_case:
        one, other = _in_any_case(one), _in_any_case(other)
    return _can_both_match(one, other, _share_a_name)


@functools.lru_cache(4096)
def _in_any_case(pattern: Pattern) -> Pattern:
    """Return a pattern that also matches the folded form of each path that this one matches."""
    return tuple(
        name and tuple(tuple(each and _with_folded(each) for each in reading) for reading in name)
        for name in pattern
    )


@functools.lru_cache(4096)
def _with_folded(characters: Characters) -> Characters:
    """Return the characters and, for each of their ranges, one that spans its letters' folded forms."""
    ranges = list(characters)
    for low, high in characters:
        codes = range(low, min(high + 1, low + _FOLDED_PER_RANGE))
        if folded := {ord(fold_letter(chr(code))) for code in codes}.difference(codes):
            ranges.append((min(folded), max(folded)))
    return tuple(ranges)


@functools.lru_cache(4096)
def _covered_by(glob: str) -> list[Pattern]:
    glob = with_slashes(glob.strip())
    patterns = [(*literal_pattern("/".join(_names(glob)) or "."), None)]  # even a folder named `{a,b}`
    for each in alternatives(glob):
        start = [] if "/" in each.rstrip("/") else ["**"]
        patterns.append(_pattern([*start, *_names(each), "**"]))
    return patterns


def _find(place: Path, names: list[str]) -> Iterator[Path]:
    if set(names) <= {"**"}:  # a last `**` is the folder, with all that it holds
        yield place
        return
    name, rest = names[0], names[1:]
    if name == "**":
        yield from _find(place, rest)
        for folder in (each for each in _entries(place) if each.is_dir(follow_symlinks=False)):
            yield from _find(place / folder.name, names)
    elif name.isascii() and not has_wildcard(name):  # far quicker than to compare each entry
        yield from _find(place / name, rest) if os.path.lexists(place / name) else ()
    else:
        pattern = _pattern([name])
        for entry in (each for each in _entries(place) if intersect(pattern, literal_pattern(each.name))):
            yield from _find(place / entry.name, rest)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(folder) if entry.name != ".git"]
    except OSError:  # it is a file, or cannot be read
        return []


def _names(glob: str) -> list[str]:
    return [name for name in glob.split("/") if name not in ("", ".")]


def _composed(text: str) -> str:
    """Return the text with each accented letter as one code point. A file system may store it as two."""
    return unicodedata.normalize("NFC", text)


def _pattern(names: list[str]) -> Pattern:
    return tuple(None if name == "**" else _name(_composed(name)) for name in names)


def _name(text: str) -> Name:
    """Parse one name. Web frameworks have files such as `[id].tsx`, so brackets may stand for themselves."""
    ways = [_TOKEN] if _NEGATED_SET.search(text) else [_TOKEN, _TOKEN_WITHOUT_SETS]
    return tuple(tuple(map(_token, way.findall(text))) for way in ways)


def _share_a_name(ours: Name, theirs: Name) -> bool:
    # Only like readings are compared, or `[a-m]*` would overlap `[!a-m]*` in a file named `[a-m]`.
    return any(_can_both_match(*pair, _share_a_character) for pair in set(zip(ours, theirs, strict=False)))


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


@functools.lru_cache(4096)
def _character(character: str) -> Characters:
    return ((ord(character), ord(character)),)


def _token(text: str) -> Characters | None:
    """Return the characters that one token (a character, `?` or `[...]`) matches, or None for `*`."""
    if text[0] == "*":
        return None
    if len(text) == 1:
        return ((0, sys.maxunicode),) if text == "?" else _character(text)
    negated = text[1] in "!^"
    spans = re.findall(r"(.)(?:-(.))?", text[1 + negated : -1], re.DOTALL)
    ranges = sorted((ord(low), ord(high or low)) for low, high in spans)
    if any(low > high for low, high in ranges):
        if len(ranges) == 1:
            raise ConfigError(f"the range in `{text}` runs backwards")
        return ()  # a name such as `[user-id]`, which only its other reading matches
    if not negated:
        return tuple(ranges)
    gaps, start = [], 0
    for low, high in ranges:
        gaps.append((start, low - 1))
        start = max(start, high + 1)
    return (*gaps, (start, sys.maxunicode))
