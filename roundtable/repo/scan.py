"""Looking through many files, a page at a time."""

import bisect
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.repo.read import is_binary
from roundtable.repo.visible import VisibleFiles

SECONDS_A_PAGE = 5.0
BAD_CURSOR = "cursor: give the next_cursor of an earlier result, or leave it out"


class Hit(NamedTuple):
    path: str
    line: int
    text: str


@dataclass
class ScanPage:
    hits: list[Hit] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # too large, or not ours to read
    next_cursor: str | None = None


def sweep(
    files: VisibleFiles,
    paths: Sequence[str],
    look: Callable[[str, bytes], Iterable[Hit]],
    limit: int,
    cursor: str | None,
) -> ScanPage:
    """`paths` is sorted, and `look` gives one hit a line at most, in order.

    A cursor is a place, not a count, so files that change between pages make no other hit repeat or vanish.
    """
    first_path, first_line = _place_of(cursor)
    page, deadline = ScanPage(), time.monotonic() + SECONDS_A_PAGE
    for index, path in enumerate(paths[bisect.bisect_left(paths, first_path) :]):
        if index and time.monotonic() >= deadline:
            page.next_cursor = f"{path}:1"
            return page
        try:
            source = files.read(path)
        except RoundtableError:
            page.unread.append(path)
            continue
        for hit in () if is_binary(source) else look(path, source):
            if (path, hit.line) < (first_path, first_line):
                continue
            if len(page.hits) == limit:
                page.next_cursor = f"{path}:{hit.line}"
                return page
            page.hits.append(hit)
    return page


def _place_of(cursor: str | None) -> tuple[str, int]:
    if cursor is None:
        return "", 1
    if not (found := re.fullmatch(r"(.+):([0-9]{1,9})", cursor, re.DOTALL)):
        raise ConfigError(BAD_CURSOR)
    return found[1], int(found[2])
