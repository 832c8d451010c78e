"""What the pages that show a diff share: its files with their marks, and the parts that are loaded later.

A part has its page's address, with `part` (`tree`, `rest` or a file's id) and `pin`, which fixes the diff.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from markupsafe import Markup
from starlette.responses import Response

from roundtable.core.errors import ConfigError
from roundtable.reports.html import highlight
from roundtable.views.diffs.changes import ProposalDiff, RunDiff
from roundtable.views.diffs.findings import FindingView, placed
from roundtable.views.diffs.lines import CONTEXT, FileDiff, Gap, Side, folded
from roundtable.views.diffs.trees import ListedFile, TreeDiff
from roundtable.views.verdicts import AttentionView
from roundtable.web.routing import Visit

FEW_FILES = 30  # with more, a page comes with only its first file
ROWS_AT_ONCE = 400  # further files come with a page until it has so many rows
MAX_ROWS, MAX_ROWS_IN_FULL, MAX_LINE_CHARS_IN_FULL = 1500, 20_000, 200_000
_MAX_DEPTH, _MAX_RANGES = 12, 200
_RANGE = re.compile(r"(old|new)([0-9]{1,9})-([0-9]{1,9})")


@dataclass(frozen=True)
class FileBody:
    """The lines of one file, as far as they are shown."""

    diff: FileDiff
    rows: Sequence[highlight.Row | highlight.Pair | Gap]
    findings: dict[int, list[FindingView]]  # by line; under 0, those whose line is not shown
    left_out: int  # rows
    can_show_more: bool
    is_split: bool  # a file that is added or deleted has only one side


@dataclass
class Folder:
    """A folder of the file tree."""

    folders: dict[str, "Folder"] = field(default_factory=lambda: defaultdict(Folder))
    files: list[tuple[str, ListedFile]] = field(default_factory=list)

    def subfolders(self) -> Iterator[tuple[str, "Folder"]]:
        """Yield each folder in this one. One that holds only another is joined with it."""
        for name, folder in self.folders.items():
            if len(folder.folders) == 1 and not folder.files:
                yield from ((f"{name}/{rest}", inner) for rest, inner in folder.subfolders())
            else:
                yield name, folder


class DiffPage:
    """A diff, for the macros of `_review.html`."""

    def __init__(self, visit: Visit, source: RunDiff | ProposalDiff, trees: TreeDiff) -> None:
        self.visit, self.source, self.trees, self.files = visit, source, trees, trees.files
        self.is_split, self.is_large = visit.query.get("layout") == "split", len(self.files) > FEW_FILES
        self.attention = [(AttentionView.of(item), self._named(item.paths)) for item in source.attention]
        self.findings = [(each, trees.named(each.finding.path)) for each in source.findings]
        self.labels: dict[str, dict[str, str]] = defaultdict(dict)  # each one's text, by file and label
        self.open_findings: dict[str, list[FindingView]] = defaultdict(list)
        for item, files in self.attention:
            for file in files:
                self.labels[file.id][item.label] = item.text
        for each, about in self.findings:
            if about and not each.is_superseded and each.finding.status != "refuted":
                self.open_findings[about.id].append(each)

    def _named(self, paths: Sequence[str]) -> list[ListedFile]:
        return list(filter(None, map(self.trees.named, paths)))

    def part_url(self, part: str) -> str:
        return address(self.visit, part=part, pin=self.source.pin)

    @cached_property
    def counts(self) -> dict[str, tuple[int, int]]:
        return self.trees.counts()

    @property
    def totals(self) -> list[int]:
        return [sum(each) for each in zip((0, 0), *self.counts.values(), strict=True)]

    @property
    def tree(self) -> Folder:
        top = Folder()
        for file in self.files:
            *names, name = file.path.split("/", _MAX_DEPTH)
            folder = top
            for each in names:
                folder = folder.folders[each]
            folder.files.append((name, file))
        return top

    def first_files(self) -> Iterator[tuple[ListedFile, FileBody | None]]:
        """Yield the files that come with the page, each with its lines if those do too."""
        room = ROWS_AT_ONCE
        for file in self.files[:1] if self.is_large else self.files:
            body = self.body(file) if room > 0 else None
            room -= len(body.rows) + ROWS_AT_ONCE // 10 if body else 0
            yield file, body

    def body(self, file: ListedFile) -> FileBody:
        diff, is_full = self.trees.read(file), "full" in self.visit.query
        lines = [line._replace(text=self.visit.site.redact(line.text)) for line in diff.lines]
        findings = placed(self.source.findings, self.trees, file, has_lines=bool(lines))
        wanted = _ranges(self.visit.query.get("show", ""))
        wanted += [("new", range(it.line - CONTEXT, it.line + CONTEXT + 1)) for it in findings if it.line]
        every = list(folded(lines, wanted))
        shown = every[: MAX_ROWS_IN_FULL if is_full else MAX_ROWS]
        max_chars = MAX_LINE_CHARS_IN_FULL if is_full else highlight.MAX_LINE_CHARS
        rows = highlight.highlighted(file.path, shown, lines, max_chars)
        numbers = {row.new for row in rows if isinstance(row, highlight.Row)}
        by_line = defaultdict(list)
        for each in findings:
            by_line[each.line if each.line in numbers else 0].append(each)
        is_cut = len(every) > len(shown) or any(isinstance(row, highlight.Row) and row.is_cut for row in rows)
        is_split = self.is_split and bool(file.old and file.new)
        laid_out = list(highlight.side_by_side(rows)) if is_split else rows
        left_out = len(every) - len(shown)
        return FileBody(diff, laid_out, dict(by_line), left_out, is_cut and not is_full, is_split)

    def name(self, text: str) -> Markup:
        """Return a file's name, or a text that holds one, as a single line with nothing hidden in it."""
        return highlight.visible(self.visit.site.redact(text))


def render_diff(
    visit: Visit, template: str, source: RunDiff | ProposalDiff | None, **values: Any
) -> Response:
    """Return a page that shows a diff, or the part of it that the address asks for."""
    values["address"] = lambda **changes: address(visit, **changes)
    if not source or visit.is_refresh:
        return visit.render(template, diff=None, **values)
    with source.opened() as trees:
        diff = DiffPage(visit, source, trees)
        if part := visit.query.get("part"):
            return visit.render("review_part.html", diff=diff, part=part)
        return visit.render(template, diff=diff, **values)


def address(visit: Visit, **changes: str) -> str:
    """Return the page's own address, with some of its query changed. An empty value removes a key."""
    kept = {key: visit.query.get(key) for key in ("commit", "attempt", "against", "revision", "layout")}
    query = urlencode({key: value for key, value in (kept | changes).items() if value})
    return quote(visit.path) + (f"?{query}" if query else "")


def _ranges(text: str) -> list[tuple[Side, range]]:
    """Read the unchanged lines that the user has asked to see, such as "new10-30,old7-7"."""
    found = [_RANGE.fullmatch(each) for each in filter(None, text.split(","))]
    if not all(found) or len(found) > _MAX_RANGES:
        raise ConfigError(f"`show` in the address must be at most {_MAX_RANGES} ranges, such as new10-30")
    return [("old" if it[1] == "old" else "new", range(int(it[2]), int(it[3]) + 1)) for it in found if it]
