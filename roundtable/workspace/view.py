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
from roundtable.workspace import contents, filters, text_files
from roundtable.workspace.excludes import is_among, is_cache
from roundtable.workspace.git import Entry, Git, display_path
from roundtable.workspace.workspace import Workspace

MAX_FILE_BYTES = 2**20
MAX_SEARCHED_BYTES = 32 * 2**20
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
MAX_INSTRUCTION_CHARS = 20_000
SMALLEST_EXCERPT = 600
LINES_BEFORE, LINES_AFTER = 3, 45
OVERHEAD = 20  # the characters that a prompt adds around each file, not counting its name

_WORD = re.compile(r"[^\W\d]\w{2,}")
_DEFINITION = re.compile(
    r"\b(?:def|class|func|fn|function|struct|interface|trait|enum)\s+(?:\([^)\n]*\)\s*)?(\w+)"
)
_NEVER_SHOWN = re.compile(
    r"\.env(\.(?!example|sample|template).*)?|\.(netrc|npmrc|pypirc)|id_(rsa|ed25519|ecdsa)|.*\.(pem|key|p12)"
    r"|.*[.-]lock(\.json|\.yaml)?|go\.sum|.*\.min\.(js|css)|.*\.(map|svg)"
)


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


class _Files(NamedTuple):
    texts: dict[str, str]
    encrypted: set[str]  # the paths of those that a filter may have decrypted


class Snapshot:
    """The project's text files at one commit. They are read when the first view is selected from them."""

    def __init__(self, workspace: Workspace, commit: str, task: str) -> None:
        self._workspace, self._commit, self._task = workspace, commit, task

    @cached_property
    def instructions(self) -> ShownFile | None:
        """The repository's instructions for coding agents (AGENTS.md or CLAUDE.md), if it has any."""
        entries = self._entries_of(*INSTRUCTION_FILES)
        texts = self._read({path: entries[path] for path in INSTRUCTION_FILES if path in entries}).texts
        for path in INSTRUCTION_FILES:
            if text := texts.get(path):
                return ShownFile(path, text[:MAX_INSTRUCTION_CHARS], whole=len(text) <= MAX_INSTRUCTION_CHARS)
        return None

    @cached_property
    def paths(self) -> list[str]:
        return list(map(display_path, self._entries))

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return self._entries_of()

    @cached_property
    def _files(self) -> _Files:
        task_words, entries = _words(self._task), self._entries
        order = sorted(entries, key=lambda path: (-len(_path_words(path) & task_words), entries[path].size))
        return self._read({path: entries[path] for path in order})

    @cached_property
    def _words(self) -> dict[str, set[str]]:
        return {path: _words(text) | _path_words(path) for path, text in self._files.texts.items()}

    def _entries_of(self, *paths: str) -> dict[str, Entry]:
        """Return the entries of these paths, or else of all, by their paths from the project's folder."""
        subfolder, borrowed = self._workspace.source.subfolder, self._workspace.borrowed
        entries = self._workspace.objects.entries(self._commit, [subfolder + path for path in paths])
        return {
            path.removeprefix(subfolder): entry
            for path, entry in entries.items()
            if path.startswith(subfolder) and not is_among(path, borrowed) and not is_cache(path)
        }

    def _read(self, entries: dict[str, Entry]) -> _Files:
        """Read the files that may be shown, in order, as far as `MAX_SEARCHED_BYTES` allows."""
        subfolder, wanted, remaining = self._workspace.source.subfolder, {}, MAX_SEARCHED_BYTES
        for path, entry in entries.items():
            is_private = _NEVER_SHOWN.fullmatch(path.rpartition("/")[2])
            if entry.is_file and not is_private and entry.size <= min(MAX_FILE_BYTES, remaining):
                wanted[subfolder + path] = entry
                remaining -= entry.size
        if not wanted:
            return _Files({}, set())
        found, encrypted = _read(self._workspace.objects, self._commit, wanted, remaining)
        texts = {
            display_path(path.removeprefix(subfolder)): text.encode(errors="surrogateescape")
            .decode(errors="replace")
            .replace("\r\n", "\n")
            for path, data in found.items()
            if "\0" not in (text := text_files.decode(data))
        }
        return _Files(texts, {display_path(path.removeprefix(subfolder)) for path in encrypted})

    def view(self, query: str, budget: int, first: Collection[str] = ()) -> View:
        """Select the files in `first` and then those that best match `query`, within `budget` characters."""
        skip = {self.instructions.path} if self.instructions else set()
        weights, (texts, encrypted) = self._weights(query), self._files
        withheld = {path for path in encrypted if path not in first and not _is_named(path, query)}
        ranked = sorted(
            texts.keys() - skip - withheld,
            key=lambda path: (path not in first, -self._score(path, query, weights), path),
        )
        everything_fits = sum(_cost(path, texts[path]) for path in ranked) <= budget
        files, remaining = [], budget
        for path in ranked:
            text, share = texts[path], remaining if everything_fits else min(remaining, budget // 2)
            if _cost(path, text) > share:
                share = min(remaining, budget // 3) - _cost(path, "")
                if share < SMALLEST_EXCERPT or not (text := _excerpt(text, weights, share)):
                    continue
            files.append(ShownFile(path, text, whole=text is texts[path]))
            remaining -= _cost(path, text)
        paths = [
            path for path in dict.fromkeys(ranked + self.paths) if not (path in skip or path in withheld)
        ]
        return View(self._commit, files, paths, sorted(withheld), most_names=max(budget // 300, 20))

    def text_of(self, path: str) -> str | None:
        """Return a file's text, or None if there is no such file that could be shown."""
        return self._files.texts.get(path)

    def excerpt(self, path: str, query: str, budget: int, shown: str) -> str:
        """Return the `budget` characters of a file that best match `query`, less what `shown` has of them."""
        return _excerpt(self._files.texts[path], self._weights(query), budget, shown)

    def _weights(self, query: str) -> dict[str, float]:
        """Return a weight for each word of `query` that some file has. A rare word weighs more."""
        terms = _words(query)
        files_with = Counter(word for words in self._words.values() for word in words & terms)
        return {word: math.log(1 + len(self._files.texts) / files) for word, files in files_with.items()}

    def _score(self, path: str, query: str, weights: dict[str, float]) -> float:
        """Score how well a file matches the query.

        Rare words count for more. A file that the query names, or that defines a name in it, counts for most.
        """
        text = self._files.texts[path]
        if not (matches := sorted(self._words[path] & weights.keys())):
            return 0
        defined = {name.lower() for name in _DEFINITION.findall(text)}
        named = 1000 if path in query else 30 if path.rpartition("/")[2] in query else 0
        in_path = _path_words(path)
        points = sum(weights[word] * (1 + 4 * (word in defined) + 4 * (word in in_path)) for word in matches)
        return named + points / math.log(len(text) + 100, 100) ** 2


def _read(git: Git, commit: str, entries: dict[str, Entry], room: int) -> tuple[dict[str, bytes], list[str]]:
    """Return the contents of files, and the paths of those that a filter may have decrypted.

    An LFS file is left out unless its real size fits in `room`.
    """
    found = dict(zip(entries, git.blobs([entry.object_id for entry in entries.values()]), strict=True))
    attributes = filters.attributes_of(git, entries if filters.configured(git, "smudge") else [], commit)
    wanted = {}
    for path in (path for path, each in attributes.items() if each.filter):
        if (size := filters.lfs_size(found[path]) or 0) <= min(MAX_FILE_BYTES, max(room, 0)):
            wanted[path], room = entries[path], room - size
    readable = contents.read_if_possible(git, commit, wanted) if wanted else {}
    encrypted = [
        path
        for path, data in readable.items()
        if attributes[path].may_be_encrypted and data.split() != found[path].split()  # spacing hides nothing
    ]
    found |= readable
    return {path: data for path, data in found.items() if filters.lfs_size(data) is None}, encrypted


def _is_named(path: str, query: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(PurePosixPath(path).name)}(?![\w-]|\.\w)", query))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _path_words(path: str) -> set[str]:
    return _words(f"{path} {path.replace('_', ' ')}")


def _cost(path: str, text: str) -> int:
    return len(path) + len(text) + OVERHEAD


def _excerpt(text: str, weights: dict[str, float], remaining: int, shown: str = "") -> str:
    """Return the passages around the best-matching lines, in file order, within `remaining` characters."""
    lines = text.splitlines(keepends=True)
    matches = [sorted(_words(line) & weights.keys()) for line in lines]
    repeats = Counter(word for words in matches for word in words)

    def points(number: int) -> float:
        defined = {name.lower() for name in _DEFINITION.findall(lines[number])}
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
