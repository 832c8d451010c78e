"""Reading the text files of a commit that a model may be shown, and the words by which they are found."""

import math
import re
import sys
from collections import Counter
from collections.abc import Collection
from functools import cache, cached_property
from itertools import chain

from roundtable.workspace import contents, filters, text_files
from roundtable.workspace.excludes import is_cache
from roundtable.workspace.git import Entry, display_path
from roundtable.workspace.workspace import Workspace

MAX_FILE_BYTES = 2**20
MAX_SEARCHED_BYTES = 32 * 2**20  # of the smallest files, which every query searches
MAX_PICKED_BYTES = 4 * 2**20  # of the other files, which are picked by their paths for one query

_WORD = re.compile(r"[^\W\d]\w{2,}")
_DEFINITION = re.compile(
    r"\b(?:def|class|func|fn|function|struct|interface|trait|enum)\s+(?:\([^)\n]*\)\s*)?(\w+)"
)
_NEVER_SHOWN = re.compile(
    r"\.env(\.(?!example|sample|template).*)?|\.(netrc|npmrc|pypirc)|id_(rsa|ed25519|ecdsa)|.*\.(pem|key|p12)"
    r"|.*[.-]lock(\.json|\.yaml)?|go\.sum|.*\.min\.(js|css)|.*\.(map|svg)"
)


class Document:
    """A text file. Its path is from the project's folder."""

    def __init__(self, path: str, text: str, *, is_encrypted: bool) -> None:
        self.path, self.text = display_path(path), text
        self.is_encrypted = is_encrypted  # a filter may have decrypted it

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The words of its text and its path. Sets of them would take several times the memory."""
        return tuple(map(sys.intern, words_in(self.text).union(path_words(self.path))))

    @cached_property
    def defined(self) -> set[str]:
        return names_defined_in(self.text)


_Documents = dict[str, Document | None]  # None for a file that is not text
_is_cache = cache(is_cache)


class _LastRead:
    """Keeps the files of its last read. A run's commits differ in few files, so it reads only those."""

    def __init__(self) -> None:
        self._last: tuple[dict[str, Entry], _Documents] = {}, {}

    def read(self, workspace: Workspace, commit: str, wanted: dict[str, Entry], room: int) -> _Documents:
        filtered, (entries, last) = _filtered(workspace, commit, wanted), self._last
        new = {path: each for path, each in wanted.items() if entries.get(path) != each or path in filtered}
        found = _read(workspace, commit, new, filtered, room)
        found = {path: found[path] if path in found else last[path] for path in wanted}
        kept = {path: entry for path, entry in wanted.items() if path not in filtered}
        self._last = kept, {path: found[path] for path in kept}
        return found


_smallest, _picked = _LastRead(), _LastRead()


def entries_of(workspace: Workspace, commit: str, at_least: Collection[str] = ()) -> dict[str, Entry]:
    """Return the entries of these paths, or else of all, by their paths from the project's folder."""
    subfolder, borrowed = workspace.source.subfolder, tuple(f"{place}/" for place in workspace.borrowed)
    entries = workspace.objects.entries(commit, [subfolder + path for path in at_least])
    return {
        path.removeprefix(subfolder): entry
        for path, entry in entries.items()
        if path.startswith(subfolder) and not f"{path}/".startswith(borrowed) and not _is_cache(path)
    }


def read(workspace: Workspace, commit: str, paths: Collection[str]) -> dict[str, Document]:
    """Return those of a few files that may be shown."""
    entries = entries_of(workspace, commit, paths)
    wanted, room = _within_limits(entries, [path for path in paths if path in entries], MAX_PICKED_BYTES)
    return _by_path(_read(workspace, commit, wanted, _filtered(workspace, commit, wanted), room))


def read_smallest(
    workspace: Workspace, commit: str, entries: dict[str, Entry]
) -> tuple[dict[str, Document], dict[str, Entry]]:
    """Return the smallest files, up to `MAX_SEARCHED_BYTES`, and the entries of those that did not fit."""
    by_size = sorted(entries, key=lambda path: entries[path].size)
    wanted, room = _within_limits(entries, by_size, MAX_SEARCHED_BYTES)
    left = (path for path in by_size if path not in wanted)
    others = {path: entries[path] for path in left if _may_be_shown(path, entries[path])}
    return _by_path(_smallest.read(workspace, commit, wanted, room)), others


def read_by_path(
    workspace: Workspace, commit: str, entries: dict[str, Entry], query: str, first: Collection[str]
) -> dict[str, Document]:
    """Return the files in `first`, those that `query` names, and those whose paths match it best.

    They take at most `MAX_PICKED_BYTES`.
    """
    terms = _words_and_their_parts(query)
    matches = {path: terms.intersection(path_words(path)) for path in entries}
    weights = weights_by_rarity(matches.values())

    def is_named(path: str) -> bool:
        return len(matches[path]) == len(path_words(path)) and path in query  # the first test is faster

    def points(path: str) -> tuple[bool, bool, float]:
        return path in first, is_named(path), math.fsum(weights[word] for word in matches[path])

    ranks = {path: rank for path in entries if any(rank := points(path))}
    wanted, room = _within_limits(
        entries, sorted(ranks, key=ranks.__getitem__, reverse=True), MAX_PICKED_BYTES
    )
    return _by_path(_picked.read(workspace, commit, wanted, room))


def weights_by_rarity(matches: Collection[set[str]]) -> dict[str, float]:
    """Return a weight for each word, given the words that each file matches. A rare one weighs more."""
    files_with = Counter(chain.from_iterable(matches))
    return {word: math.log(1 + len(matches) / files) for word, files in files_with.items()}


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


@cache
def path_words(path: str) -> tuple[str, ...]:
    return tuple(map(sys.intern, _words_and_their_parts(path)))


def _words_and_their_parts(text: str) -> set[str]:
    return words_in(f"{text} {text.replace('_', ' ')}")


def names_defined_in(text: str) -> set[str]:
    return {name.lower() for name in _DEFINITION.findall(text)}


@cache
def _is_private(path: str) -> bool:
    return bool(_NEVER_SHOWN.fullmatch(path.rpartition("/")[2]))


def _may_be_shown(path: str, entry: Entry) -> bool:
    return entry.size <= MAX_FILE_BYTES and entry.is_file and not _is_private(path)


def _within_limits(entries: dict[str, Entry], order: list[str], room: int) -> tuple[dict[str, Entry], int]:
    """Return the first files that may be shown and that fit in `room` bytes, and the bytes that are left."""
    wanted = {}
    for path in order:
        if (entry := entries[path]).size <= room and _may_be_shown(path, entry):
            wanted[path] = entry
            room -= entry.size
    return wanted, room


def _filtered(workspace: Workspace, commit: str, paths: Collection[str]) -> dict[str, filters.Attributes]:
    """Return the attributes of those files that are read through a filter."""
    git, subfolder = workspace.objects, workspace.source.subfolder
    if not (paths and filters.configured(git, "smudge")):
        return {}
    attributes = filters.attributes_of(git, [subfolder + path for path in paths], commit)
    return {path.removeprefix(subfolder): each for path, each in attributes.items() if each.filter}


def _read(
    workspace: Workspace,
    commit: str,
    entries: dict[str, Entry],
    filtered: dict[str, filters.Attributes],
    room: int,
) -> _Documents:
    """Read files. An LFS file is left out unless its real size fits in `room`."""
    if not entries:
        return {}
    git, subfolder, wanted = workspace.objects, workspace.source.subfolder, {}
    blobs = dict(zip(entries, git.blobs([entry.object_id for entry in entries.values()]), strict=True))
    for path in filtered:
        if (size := filters.lfs_size(blobs[path]) or 0) <= min(MAX_FILE_BYTES, max(room, 0)):
            wanted[subfolder + path], room = entries[path], room - size
    readable = contents.read_if_possible(git, commit, wanted) if wanted else {}

    def document(path: str, blob: bytes) -> Document | None:
        data = readable.get(subfolder + path, blob)
        if filters.lfs_size(data) is not None or "\0" in (text := text_files.decode(data)):
            return None
        text = text.encode(errors="surrogateescape").decode(errors="replace").replace("\r\n", "\n")
        may_be_encrypted = path in filtered and filtered[path].may_be_encrypted
        # A filter that changes only the spacing hides nothing.
        return Document(path, text, is_encrypted=may_be_encrypted and data.split() != blob.split())

    return {path: document(path, blob) for path, blob in blobs.items()}


def _by_path(documents: _Documents) -> dict[str, Document]:
    return {each.path: each for each in documents.values() if each}
