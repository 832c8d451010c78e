"""Selection of the files shown to a model that has no tools: the best matches for a task, within a budget."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from roundtable.core.text import listing
from roundtable.workspace import documents
from roundtable.workspace.documents import Document, names_defined_in, path_words, weights_by_rarity, words_in
from roundtable.workspace.git import Entry, display_path
from roundtable.workspace.workspace import Workspace

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
MAX_INSTRUCTION_CHARS = 20_000
SMALLEST_EXCERPT = 600
LINES_BEFORE, LINES_AFTER = 3, 45
OVERHEAD = 20  # the characters that a prompt adds around each file, not counting its name


@dataclass(frozen=True)
class ShownFile:
    """A file's text as a model is shown it: whole, or as excerpts."""

    path: str
    text: str
    whole: bool
    # If the prompt has shown the file before: this is a new copy, a diff from that one, or more excerpts.
    follows: Literal["replaces", "diff", "adds"] | None = None

    @property
    def cost(self) -> int:
        """How many characters it takes in a prompt."""
        return _cost(self.path, self.text)


@dataclass(frozen=True)
class View:
    """The files selected for one prompt, and the names of those that were left out."""

    commit: str
    files: list[ShownFile]
    paths: list[str]  # of the files that could be shown, the most relevant first
    encrypted: list[str]  # the paths of the encrypted files that nothing has asked for
    most_names: int  # to list of those that are not shown
    cache_after: Sequence[int] = ()  # other prompts start with this many of the same files

    @property
    def left_out(self) -> str:
        return self._not_shown(self.paths)

    @property
    def withheld(self) -> str:
        return self._not_shown(self.encrypted)

    @property
    def excerpted(self) -> list[str]:
        """The paths of the files that are shown only in part."""
        last_copies = {file.path: file for file in self.files}
        return [path for path, file in last_copies.items() if not file.whole]

    def _not_shown(self, paths: list[str]) -> str:
        shown = {file.path for file in self.files}
        return listing([path for path in paths if path not in shown], limit=self.most_names)


class _Matches(NamedTuple):
    """The files that were searched for a query, and the words of it that they have."""

    files: dict[str, Document]
    by_path: dict[str, set[str]]
    weights: dict[str, float]  # by word; a rare one weighs more


class Snapshot:
    """The project's text files at one commit. They are read when the first view is selected from them."""

    def __init__(self, workspace: Workspace, commit: str) -> None:
        self._workspace, self._commit = workspace, commit
        self._last_search: tuple[str, set[str], _Matches] | None = None  # with its query and its `first`
        self._read_on_demand: dict[str, Document] = {}

    @cached_property
    def instructions(self) -> ShownFile | None:
        """The repository's instructions for coding agents (AGENTS.md or CLAUDE.md), if it has any."""
        found = documents.read(self._workspace, self._commit, INSTRUCTION_FILES)
        for path in INSTRUCTION_FILES:
            if path in found and (text := found[path].text):
                return ShownFile(path, text[:MAX_INSTRUCTION_CHARS], whole=len(text) <= MAX_INSTRUCTION_CHARS)
        return None

    @cached_property
    def paths(self) -> list[str]:
        return list(map(display_path, self._entries))

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return documents.entries_of(self._workspace, self._commit)

    @cached_property
    def _smallest_and_others(self) -> tuple[dict[str, Document], dict[str, Entry]]:
        """The files that every query searches, and those for which a large repository leaves no room."""
        return documents.read_smallest(self._workspace, self._commit, self._entries)

    def view(self, query: str, budget: int, first: Collection[str] = ()) -> View:
        """Select the files in `first` and then those that best match `query`, within `budget` characters."""
        skip = {self.instructions.path} if self.instructions else set()
        found, matches, weights = self._search(query, first)
        withheld = {path for path, file in found.items() if _is_withheld(file, query, first)}
        ranked = sorted(
            (path for path in found if not (path in skip or path in withheld)),
            key=lambda path: (path not in first, -_score(found[path], query, matches[path], weights), path),
        )
        costs = [_cost(path, found[path].text) for path in ranked]
        files, remaining, most = [], budget, budget if sum(costs) <= budget else budget // 2
        for path, cost in zip(ranked, costs, strict=True):
            text = found[path].text
            if cost > remaining or cost > most:
                share = min(remaining, budget // 3) - _cost(path, "")
                if share < SMALLEST_EXCERPT or not (
                    matches[path] and (text := _excerpt(text, weights, share))
                ):
                    continue
            files.append(ShownFile(path, text, whole=text is found[path].text))
            remaining -= _cost(path, text)
        paths = [
            path for path in dict.fromkeys(ranked + self.paths) if not (path in skip or path in withheld)
        ]
        return View(self._commit, files, paths, sorted(withheld), most_names=max(budget // 300, 20))

    def text_of(self, path: str) -> str | None:
        """Return a file's text, or None if there is no such file that could be shown."""
        return file.text if (file := self._file(path)) else None

    def may_show(self, path: str, query: str, first: Collection[str]) -> bool:
        """Return whether this is a text file, and not an encrypted one that nothing has asked for."""
        return (file := self._file(path)) is not None and not _is_withheld(file, query, first)

    def excerpt(self, path: str, query: str, first: Collection[str], budget: int, shown: str) -> str:
        """Return the `budget` characters of a file that best match `query`, less what `shown` has of them."""
        return _excerpt(self.text_of(path) or "", self._search(query, first).weights, budget, shown)

    def _file(self, path: str) -> Document | None:
        smallest, others = self._smallest_and_others
        if path in others and path not in self._read_on_demand:
            self._read_on_demand |= documents.read(self._workspace, self._commit, [path])
        return smallest.get(path) or self._read_on_demand.get(path)

    def _search(self, query: str, first: Collection[str]) -> _Matches:
        if not (last := self._last_search) or last[:2] != (query, set(first)):
            smallest, others = self._smallest_and_others
            picked = documents.read_by_path(self._workspace, self._commit, others, query, first)
            self._read_on_demand |= picked
            files, terms = smallest | picked, words_in(query)
            by_path = {path: terms.intersection(file.words) for path, file in files.items()}
            matches = _Matches(files, by_path, weights_by_rarity(by_path.values()))
            last = self._last_search = query, set(first), matches
        return last[2]


def _score(file: Document, query: str, matches: set[str], weights: dict[str, float]) -> float:
    """Score how well a file matches the query.

    Rare words count for more. A file that the query names, or that defines a name in it, counts for most.
    """
    if not matches:
        return 0
    named = 0 if file.path.rpartition("/")[2] not in query else 1000 if file.path in query else 30
    defined, in_path = file.defined, path_words(file.path)
    points = sum(
        weights[word] * (1 + 4 * (word in defined) + 4 * (word in in_path)) for word in sorted(matches)
    )
    return named + points / math.log(len(file.text) + 100, 100) ** 2


def _is_withheld(file: Document, query: str, first: Collection[str]) -> bool:
    return file.is_encrypted and file.path not in first and not _is_named(file.path, query)


def _is_named(path: str, query: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(PurePosixPath(path).name)}(?![\w-]|\.\w)", query))


def _cost(path: str, text: str) -> int:
    return len(path) + len(text) + OVERHEAD


def _excerpt(text: str, weights: dict[str, float], remaining: int, shown: str = "") -> str:
    """Return the passages around the best-matching lines, in file order, within `remaining` characters."""
    lines = text.splitlines(keepends=True)
    matches = [sorted(words_in(line) & weights.keys()) for line in lines]
    repeats = Counter(word for words in matches for word in words)

    def points(number: int) -> float:
        defined = names_defined_in(lines[number])
        return sum(weights[word] * (10 if word in defined else 1 / repeats[word]) for word in matches[number])

    kept: set[int] = set()
    for hit in sorted((number for number, words in enumerate(matches) if words), key=points, reverse=True):
        remaining -= 40  # for the "lines left out" notice
        for number in range(max(hit - LINES_BEFORE, 0), min(hit + LINES_AFTER, len(lines))):
            if number not in kept and (remaining := remaining - len(lines[number])) >= 0:
                kept.add(number)
        if remaining < 0:
            break
    kept -= set(_already_shown(lines, kept, shown))
    pieces, expected = [], 0
    for number in [*sorted(kept), len(lines)] if kept else []:
        if number > expected:
            pieces.append(f"[... lines {expected + 1}-{number} left out ...]\n")
        pieces += lines[number : number + 1]
        expected = number + 1
    return "".join(pieces)


def _already_shown(lines: list[str], kept: set[int], shown: str) -> Iterator[int]:
    """Yield the numbers of the lines at the start and the end of each passage that `shown` has too."""
    for start in (number for number in kept if number - 1 not in kept):
        last = start
        while last in kept and "".join(lines[start : last + 1]) in shown:
            yield last
            last += 1
    for last in (number for number in kept if number + 1 not in kept):
        start = last
        while start in kept and "".join(lines[start : last + 1]) in shown:
            yield start
            start -= 1
