"""The JUnit reports that a test command writes in the worktree, told apart from those that were there."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from roundtable.checks.runners.base import Context
from roundtable.checks.runners.junit import read_junit
from roundtable.checks.runners.results import Case, Results
from roundtable.core.globs import find, has_wildcard


class ReportFiles:
    """The reports at some places, each a file, a folder or a glob below `folder`. Make it before the run."""

    def __init__(self, context: Context, folder: Path, places: Sequence[str]) -> None:
        self._context, self._folder, self._places = context, folder, places
        self._old = {path: _version(path) for path in self._matches()}

    def remove_untracked(self) -> None:
        """Delete the old files that git does not track."""
        sources = self._context.sources
        for path in self._old:
            if sources.relative(path) not in sources.files:
                _remove(path)

    def take(self) -> Results | None:
        """Read the reports that the run wrote, or return None if there are none.

        They are then deleted, because they hold the tests' output, unredacted.
        """
        new = [path for path in self._matches() if _version(path) != self._old.get(path)]
        reports: dict[Path, list[Case] | None] = {}
        try:
            for path in new:
                reports[path] = read_junit(self._context, path, self._context.sources.folder(path.parent))
        finally:
            for path in new:
                if reports.get(path, []) is not None:
                    _remove(path)
        found = [cases for cases in reports.values() if cases is not None]
        return Results([case for cases in found for case in cases]) if found else None

    def _matches(self) -> list[Path]:
        files = set[Path]()
        paths = (path for place in self._places for path in self._expand(place))
        for path in filter(self._context.may_access, paths):
            files.update(path.rglob("*.xml") if os.path.isdir(path) else [path])  # noqa: PTH112
        return sorted(filter(self._context.is_safe, files))

    def _expand(self, place: str) -> list[Path]:
        if not has_wildcard(place):
            return [self._folder / place]
        # `reports/*` may also match the logs that lie beside the reports.
        return [path for path in find(self._folder, place) if path.suffix == ".xml" or path.is_dir()]


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # a file that stays is an old one to the next run
        path.unlink()
