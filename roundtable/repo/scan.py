"""Scanning many files for matches, one page of results at a time."""

import bisect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.repo.read import is_binary
from roundtable.repo.visible import VisibleFiles
from roundtable_supervisor.clock import awake_time

SECONDS_A_PAGE = 5.0
BAD_CURSOR = "cursor: give the next_cursor of an earlier result, or leave it out"


class Hit(NamedTuple):
    """One matching line."""

    path: str
    line: int
    text: str


@dataclass
class ScanPage:
    """One page of a scan's results, with the cursor for the next page if there is more."""

    hits: list[Hit] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # files that were too large or unreadable
    next_cursor: str | None = None


def scan_files(
    files: VisibleFiles,
    paths: Sequence[str],
    find_hits: Callable[[str, bytes], Iterable[Hit]],
    limit: int,
    cursor: str | None,
) -> ScanPage:
    """Run `find_hits` on each text file from `cursor` on, until `limit` hits or the time limit.

    `paths` must be sorted, and `find_hits` must give at most one hit for each line, in order. A cursor is a
    path and a line, not a count, so a file that changes between pages makes no other hit repeat or vanish.
    """
    first_path, first_line = _parse_cursor(cursor)
    page, deadline = ScanPage(), awake_time() + SECONDS_A_PAGE
    for index, path in enumerate(paths[bisect.bisect_left(paths, first_path) :]):
        if index and awake_time() >= deadline:
            page.next_cursor = f"{path}:1"
            return page
        try:
            source = files.read(path)
        except RoundtableError:
            page.unread.append(path)
            continue
        for hit in () if is_binary(source) else find_hits(path, source):
            if (path, hit.line) < (first_path, first_line):
                continue
            if len(page.hits) == limit:
                page.next_cursor = f"{path}:{hit.line}"
                return page
            page.hits.append(hit)
    return page


def _parse_cursor(cursor: str | None) -> tuple[str, int]:
    if cursor is None:
        return "", 1
    if not (found := re.fullmatch(r"(.+):([0-9]{1,9})", cursor, re.DOTALL)):
        raise ConfigError(BAD_CURSOR)
    return found[1], int(found[2])
