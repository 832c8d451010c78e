"""The files that differ between two commits, each with its kind and, for source, its hunks.

A change cannot pass source off as something else. Only the starting commit says what is generated, a file
that was source stays source, and git's own idea of a binary file is not used.
"""

import codecs
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from roundtable.core.scratch import scratch_folder
from roundtable.workspace.contents import readable_trees
from roundtable.workspace.filters import attributes_files_for
from roundtable.workspace.git import FILE, SUBMODULE, Entry, Git
from roundtable.workspace.lock_files import MANIFESTS_BY_LOCK_FILE

Kind = Literal["source", "lock file", "generated", "binary", "too large"]

MAX_FILE_BYTES = 10 * 2**20  # a larger file is not read
_SOURCE_NAME = re.compile(
    r"(\.(py[iw]?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|groovy|gradle|[ch](pp|xx)?|cc|cs|swift|rb|php"
    r"|p[lm]|lua|exs?|dart|(ba|z)?sh|ps1|bat|cmd|sql|html?|s?css|json|ya?ml|toml|xml|ini|cfg|tf|mk|pth)"
    r"|Makefile|Dockerfile)$",
    re.IGNORECASE,
)
_CONTROL_BYTES = bytes([*range(9), *range(14, 27), *range(28, 32), 127])
_GENERATED_MARKER = re.compile(
    rb"\W*(@generated\b"
    rb"|(code |this file (is|was|has been) )?(auto-?|automatically )?generated\b.*do not edit)",
    re.IGNORECASE,
)
_MARKER_LINES = 10
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Version(NamedTuple):
    """A file as one commit has it."""

    path: str
    entry: Entry
    data: bytes  # empty for a file over `MAX_FILE_BYTES`

    @property
    def line_ends(self) -> str:
        """The line end that most lines have: "LF", "CRLF", or "" if there is no whole line."""
        if b"\n" not in self.data:
            return ""
        return "CRLF" if self.data.count(b"\r\n") * 2 > self.data.count(b"\n") else "LF"


@dataclass
class FileChange:
    """One file that is added, deleted, changed or renamed."""

    old: Version | None
    new: Version | None
    kind: Kind
    hunks: list[str] = field(default_factory=list)  # each starts with its `@@` line; only source has them

    @property
    def path(self) -> str:
        version = self.new or self.old
        assert version
        return version.path

    @property
    def new_line_ends(self) -> str:
        """The line ends that a source file was converted to, or "" if it was not."""
        before, after = (version.line_ends if version else "" for version in (self.old, self.new))
        return after if self.kind == "source" and before and before != after else ""

    def count(self, sign: Literal["+", "-"]) -> int:
        """Return the number of added or removed lines."""
        return sum(hunk.count(f"\n{sign}") for hunk in self.hunks)


def file_changes(git: Git, start: str, change: str) -> list[FileChange]:
    """Return the files that differ between two commits, in git's order.

    A file that has a filter is compared by its contents, and not as ciphertext or an LFS pointer.
    """
    with readable_trees(git, start, change, MAX_FILE_BYTES) as readable:
        return _file_changes(*readable)


def _file_changes(git: Git, start: str, change: str) -> list[FileChange]:
    pairs = list(_changed_paths(git, start, change))
    old_paths, new_paths = [old for old, _ in pairs if old], [new for _, new in pairs if new]
    rules = attributes_files_for([*old_paths, *new_paths])
    before = git.entries(start, {*old_paths, *rules})
    olds = _versions(git, before, old_paths)
    news = _versions(git, git.entries(change, new_paths), new_paths)
    declared = _declared_generated(git, before, [*olds, *news])

    changes, compared = [], []
    for old_path, new_path in pairs:
        old, new = olds.get(old_path), news.get(new_path)
        is_marked = bool(old and _has_generated_marker(old))
        kinds = [_kind(each, declared.get(each.path, is_marked)) for each in (old, new) if each]
        kind: Kind = "source" if "source" in kinds and "too large" not in kinds else kinds[-1]
        changes.append(FileChange(old, new, kind))
        # What was not source before has never been shown to a judge, so all of it counts as new.
        compared.append((old if kinds[0] == "source" else None, new) if kind == "source" else (None, None))
    for index, hunks in _hunks(git, compared).items():
        changes[index].hunks = hunks
    return changes


def _changed_paths(git: Git, start: str, change: str) -> Iterable[tuple[str, str]]:
    """Yield the old and the new path of each file that differs. A path is "" where there is no such file."""
    records = iter(
        git.records("diff-tree", "-r", "-M", "--name-status", "--ignore-submodules=none", start, change)
    )
    for status in records:
        path = next(records)
        yield (
            "" if status == "A" else path,
            next(records) if status[0] == "R" else "" if status == "D" else path,
        )


def _versions(git: Git, entries: Mapping[str, Entry], paths: list[str]) -> dict[str, Version]:
    readable = [
        path for path in paths if entries[path].mode != SUBMODULE and entries[path].size <= MAX_FILE_BYTES
    ]
    data = dict(zip(readable, git.blobs([entries[path].object_id for path in readable]), strict=True))
    return {path: Version(path, entries[path], data.get(path, b"")) for path in paths}


def _kind(version: Version, is_generated: bool) -> Kind:
    mode = version.entry.mode
    if not mode.startswith("100"):
        return "source"  # a symlink or a submodule, of which a judge is shown the target
    if mode == FILE and PurePosixPath(version.path).name in MANIFESTS_BY_LOCK_FILE:
        return "lock file"
    if is_generated:
        return "generated"
    if version.entry.size > MAX_FILE_BYTES:
        return "too large"
    return "binary" if _is_binary(version) else "source"


def _is_binary(version: Version) -> bool:
    """Return whether a file is full of control bytes. One with a source file's name is always text."""
    if _SOURCE_NAME.search(version.path) or version.data.startswith(b"#!"):
        return False
    data = _as_utf_8(version.data)
    control_bytes = len(data) - len(data.translate(None, _CONTROL_BYTES))
    return control_bytes > max(2, len(data) // 50)


def _as_utf_8(data: bytes) -> bytes:
    """Convert a file that starts with UTF-16's byte order mark. Any other file is returned as it is."""
    return data.decode("utf-16", "replace").encode() if data.startswith(_UTF_16_MARKS) else data


def _has_generated_marker(version: Version) -> bool:
    lines = version.data[:4000].splitlines()[:_MARKER_LINES]
    return any(_GENERATED_MARKER.match(line) for line in lines)


def _declared_generated(git: Git, start: Mapping[str, Entry], paths: list[str]) -> dict[str, bool]:
    """Return the value of `linguist-generated` for the paths to which the start's .gitattributes give one.

    git is asked in an empty repository, so that no other file of attributes has a say.
    """
    names = sorted(attributes_files_for(paths) & start.keys())
    files = [each for each in _versions(git, start, names).values() if b"linguist-generated" in each.data]
    if not files:
        return {}
    with scratch_folder() as folder:
        for file in files:
            Path(folder, file.path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, file.path).write_bytes(file.data)
        env = {"PATH": git.env.get("PATH", os.defpath), "GIT_ATTR_NOSYSTEM": "1", "GIT_CONFIG_NOSYSTEM": "1"}
        empty = Git(Path(folder), env)
        empty.run("init", "-q", "--template=")
        asked = os.fsencode("".join(f"{path}\0" for path in paths))
        fields = empty.text("check-attr", "-z", "--stdin", "linguist-generated", stdin=asked).split("\0")[:-1]
    values = zip(fields[::3], fields[2::3], strict=True)
    return {path: value in ("set", "true") for path, value in values if value != "unspecified"}


def _hunks(git: Git, pairs: list[tuple[Version | None, Version | None]]) -> dict[int, list[str]]:
    """Compare each pair of versions as text, and return the hunks by the pair's index.

    The files are put in two trees under their indexes, so one git command compares exactly these pairs.
    """
    trees = []
    for side in (0, 1):
        versions = ((index, pair[side]) for index, pair in enumerate(pairs))
        lines = (f"{FILE} blob {_text_blob(git, each)}\t{index}\n" for index, each in versions if each)
        trees.append(git.text("mktree", stdin="".join(lines).encode()))
    diff = git.run("diff-tree", "-p", "--text", "--no-renames", *trees).decode(errors="replace")
    _, *sections = re.split(r"(?m)^diff --git a/(\d+) .*\n", diff)
    return {
        int(index): re.split(r"(?m)^(?=@@ )", section)[1:]
        for index, section in zip(sections[::2], sections[1::2], strict=True)
    }


def _text_blob(git: Git, version: Version) -> str:
    """Return the id of a blob that holds the version as text."""
    if version.entry.mode == SUBMODULE:
        text = f"Subproject commit {version.entry.object_id}\n".encode()
    elif (text := _as_utf_8(version.data)) == version.data:
        return version.entry.object_id
    return git.text("hash-object", "-w", "--stdin", stdin=text)
