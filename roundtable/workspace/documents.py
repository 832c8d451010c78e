"""Reading the text files of a commit that a model may be shown, and the words by which they are found."""

import re
import sys
from collections import deque
from collections.abc import Collection
from functools import cache, cached_property

from roundtable.workspace import contents, filters, text_files
from roundtable.workspace.excludes import is_cache
from roundtable.workspace.git import Entry, display_path
from roundtable.workspace.workspace import Workspace

MAX_FILE_BYTES = 2**20
MAX_SEARCHED_BYTES = 32 * 2**20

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
# A run's commits differ in few files, so the next search reads only those. Filtered files are not kept.
_last_search = deque[tuple[dict[str, Entry], _Documents]]([({}, {})], maxlen=1)
_is_cache = cache(is_cache)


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
    wanted, room = _within_limits({path: entries[path] for path in paths if path in entries})
    return _by_path(_read(workspace, commit, wanted, _filtered(workspace, commit, wanted), room))


def read_for_search(
    workspace: Workspace, commit: str, entries: dict[str, Entry], task: str
) -> dict[str, Document]:
    """Return as many files as may be searched: first those whose paths match the task, then the smallest."""
    matching = words_in(task).intersection
    order = sorted(entries, key=lambda path: (-len(matching(path_words(path))), entries[path].size))
    wanted, room = _within_limits({path: entries[path] for path in order})
    filtered, (last_entries, last) = _filtered(workspace, commit, wanted), _last_search[0]
    new = {path: each for path, each in wanted.items() if last_entries.get(path) != each or path in filtered}
    found = _read(workspace, commit, new, filtered, room)
    found = {path: found[path] if path in found else last[path] for path in wanted}
    kept = {path: entry for path, entry in wanted.items() if path not in filtered}
    _last_search.append((kept, {path: found[path] for path in kept}))
    return _by_path(found)


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


@cache
def path_words(path: str) -> tuple[str, ...]:
    return tuple(map(sys.intern, words_in(f"{path} {path.replace('_', ' ')}")))


def names_defined_in(text: str) -> set[str]:
    return {name.lower() for name in _DEFINITION.findall(text)}


@cache
def _is_private(path: str) -> bool:
    return bool(_NEVER_SHOWN.fullmatch(path.rpartition("/")[2]))


def _within_limits(entries: dict[str, Entry]) -> tuple[dict[str, Entry], int]:
    """Return the first files that may be shown, up to `MAX_SEARCHED_BYTES`, and the bytes that are left."""
    wanted, room = {}, MAX_SEARCHED_BYTES
    for path, entry in entries.items():
        if entry.size <= room and entry.size <= MAX_FILE_BYTES and entry.is_file and not _is_private(path):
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
