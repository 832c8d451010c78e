"""Applying one file's hunks. Each is located by its text, and all other lines stay exactly as they are."""

import bisect
import codecs
import itertools
import re
from collections.abc import Callable
from functools import cached_property

from roundtable.core.errors import BadPatch
from roundtable.core.text import one_line
from roundtable.patches.diffs import FilePatch, Hunk

Span = tuple[int, int]  # a half-open range of lines, counted from 0
_MAX_PLACES = 100
# Ways to compare lines, from exact to loose: a model cannot see line ends, and drops trailing spaces.
_NORMALIZERS: tuple[Callable[[bytes], bytes], ...] = (bytes, lambda line: line.rstrip(b"\r\n"), bytes.rstrip)


def lines_of(data: bytes) -> list[bytes]:
    """Split data into lines, keeping their ends. As in git, only LF ends a line."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


class _Search:
    """Finds runs of lines without reading the whole file again for each hunk."""

    def __init__(self, lines: list[bytes], normalize: Callable[[bytes], bytes], hunks: list[Hunk]) -> None:
        self._lines, self._normalize, self._hunks = lines, normalize, hunks

    def places(self, wanted: list[bytes]) -> list[int]:
        """Return the positions at which these lines occur in sequence, up to about `_MAX_PLACES`."""
        normalized = list(map(self._normalize, wanted))
        ahead, anchors = min(
            enumerate(self._index[line] for line in normalized), key=lambda each: len(each[1])
        )
        if len(anchors) > _MAX_PLACES:
            return self._by_string_search(wanted)
        starts = (anchor - ahead for anchor in anchors if anchor >= ahead)
        return [
            at
            for at in starts
            if list(map(self._normalize, self._lines[at : at + len(normalized)])) == normalized
        ]

    @cached_property
    def _index(self) -> dict[bytes, list[int]]:
        """The positions in the file of each line that the patch contains."""
        index = {self._normalize(line.text): list[int]() for hunk in self._hunks for line in hunk.lines}
        for at, line in enumerate(map(self._normalize, self._lines)):
            if line in index:
                index[line].append(at)
        return index

    def _by_string_search(self, wanted: list[bytes]) -> list[int]:
        """Find the lines with one substring search, which is faster when even the rarest one is common."""
        needle, (haystack, starts) = "".join(self._encoded(wanted)) + " ", self._haystack
        found = [haystack.find(needle)]
        while found[-1] >= 0 and len(found) <= _MAX_PLACES:
            found.append(haystack.find(needle, found[-1] + 1))
        return [bisect.bisect_left(starts, at) for at in found if at >= 0]

    @cached_property
    def _haystack(self) -> tuple[str, list[int]]:
        words = self._encoded(self._lines)
        return "".join(words) + " ", [0, *itertools.accumulate(map(len, words))]

    def _encoded(self, lines: list[bytes]) -> list[str]:
        return [f" {self._normalize(line).hex()}" for line in lines]


def apply_hunks(patch: FilePatch, data: bytes) -> tuple[bytes, list[Span]]:
    """Apply a file's hunks. Return the new content, and the span of old lines that each hunk covered."""
    mentions_bom = any(line.text.startswith(codecs.BOM_UTF8) for hunk in patch.hunks for line in hunk.lines)
    bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) and not mentions_bom else b""
    lines = lines_of(data.removeprefix(bom))
    searches = [_Search(lines, normalize, patch.hunks) for normalize in _NORMALIZERS]
    removed: set[int] = set()
    added: dict[int, list[bytes]] = {}
    spans: list[Span] = []
    taken: set[int] = set()  # the lines that earlier hunks changed
    drift, usual = 0, _majority_line_end(lines)
    for number, hunk in enumerate(patch.hunks, start=1):
        where = f"{patch.name}: hunk {number} ({hunk.header})"
        old = [line.text for line in hunk.lines if line.sign != "+"]
        start = _locate(hunk, old, lines, searches, drift, spans[-1][1] if spans else 0, where)
        drift = 0 if hunk.start is None else start - hunk.start
        line_end, at = _line_end_for(old, lines[start : start + len(old)], usual), start
        for line in hunk.lines:
            if line.sign != " " and at in taken:
                raise BadPatch(f"{where} changes line {at + 1}, as an earlier hunk does; make them one")
            if line.sign == "+":
                added.setdefault(at, []).append(
                    re.sub(rb"\r?\n", line_end, line.text) if line_end else line.text
                )
            else:
                removed |= {at} if line.sign == "-" else set()
                at += 1
        spans.append((start, at))
        taken.update(each for each in range(start, at + 1) if each in removed or each in added)
    result = [
        line
        for at, kept in enumerate([*lines, b""])
        for line in (*added.get(at, ()), kept * (at not in removed))
        if line
    ]
    ended = (line if line.endswith(b"\n") else line + (usual or b"\n") for line in result[:-1])
    return b"".join([bom, *ended, *result[-1:]]), spans


def _locate(
    hunk: Hunk,
    old: list[bytes],
    lines: list[bytes],
    searches: list[_Search],
    drift: int,
    after: int,
    where: str,
) -> int:
    """Return the line at which a hunk applies: the line in its header if it fits, or else the only match.

    `drift` is how far the previous hunk was from the line in its header. Matches from line `after` on are
    preferred.
    """
    if not old:
        start = (hunk.start or 0) + drift
        if lines and (hunk.start is None or start > len(lines)):
            raise BadPatch(f"{where} has no lines of context, and the file has no such line to add after")
        return start if lines else 0
    stated = [] if hunk.start is None else [hunk.start + drift, hunk.start]
    for start in stated:
        found = lines[max(start, 0) : start + len(old)]
        if start >= 0 and list(map(bytes.rstrip, found)) == list(map(bytes.rstrip, old)):
            return start
    for search in searches:
        places = search.places(old)
        if len(choices := [place for place in places if place >= after] or places) == 1:
            return choices[0]
        if choices:
            numbers = " and ".join(str(place + 1) for place in choices[:2])
            raise BadPatch(f"{where} fits at lines {numbers}; give its true line number, or more context")
    present = set(map(bytes.rstrip, lines))
    missing = next((line for line in old if line.rstrip() not in present), None)
    why = (
        f"the file has no line `{one_line(missing.decode(), 100)}`"
        if missing
        else "the file lacks its lines in that order"
    )
    raise BadPatch(f"{where} does not apply: {why}. Read the file again, and make a new patch")


def _line_end_for(old: list[bytes], found: list[bytes], usual: bytes | None) -> bytes | None:
    """Return the line end to give a hunk's added lines.

    None means that they stay as written, because the hunk's old lines have the same ends as the file.
    """
    ends = [
        (ours.endswith(b"\r\n"), theirs.endswith(b"\r\n"))
        for ours, theirs in zip(old, found, strict=True)
        if theirs.endswith(b"\n")
    ]
    if ends and all(ours == theirs for ours, theirs in ends):
        return None
    return _majority_line_end(found) or usual


def _majority_line_end(lines: list[bytes]) -> bytes | None:
    ends = [line.endswith(b"\r\n") for line in lines if line.endswith(b"\n")]
    return None if not ends else b"\r\n" if 2 * sum(ends) > len(ends) else b"\n"
