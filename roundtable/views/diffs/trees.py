"""The difference between two git trees. Each file is read only when it is asked for."""

import codecs
import hashlib
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from roundtable.core.errors import Refused
from roundtable.views.diffs.lines import KINDS, NO_NEWLINE, FileDiff, Line, has_only_crlf, text_of
from roundtable.workspace.git import FILE, SUBMODULE, SYMLINK, Entry, Git, display_path

MAX_FILE_BYTES = 4 * 2**20
_HUNK = re.compile(rb"@@ -(\d+)(?:,(\d+))? ")
_MODES = {FILE: "regular file", "100755": "executable", SYMLINK: "symbolic link", SUBMODULE: "submodule"}
_STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}
# Neither the user's settings nor the change's own .gitattributes may hide a line.
_EVERY_LINE = ("--text", "--no-ext-diff", "--no-textconv", "--no-color", "--histogram", "--unified=0")


@dataclass(frozen=True)
class ListedFile:
    """A file that differs between the trees."""

    path: str  # bytes that are not UTF-8 are surrogate escapes
    old_path: str
    status: str  # added, deleted, renamed or changed
    old: Entry | None
    new: Entry | None

    @cached_property
    def id(self) -> str:
        """A name for the file that is safe in an address, whatever its path holds."""
        return hashlib.sha256(os.fsencode(self.path)).hexdigest()[:12]

    @property
    def version(self) -> str:
        """Changes whenever the file's diff does."""
        return "-".join(f"{each.mode}{each.object_id[:12]}" if each else "" for each in (self.old, self.new))

    @property
    def note(self) -> str:
        """What has happened to the file, apart from its lines."""
        status = {"renamed": f"renamed from {self.old_path}", "changed": ""}.get(self.status, self.status)
        modes = list(dict.fromkeys(_MODES.get(each.mode, each.mode) for each in (self.old, self.new) if each))
        is_usual = modes == [_MODES[FILE]] or (modes == ["executable"] and self.status != "added")
        return ", ".join(filter(None, [status, "" if is_usual else " → ".join(modes)]))


@dataclass(frozen=True)
class TreeDiff:
    """Two trees or commits. `git` may write objects, so it must be one from `scratch_objects`."""

    git: Git
    base: str
    tip: str

    @cached_property
    def files(self) -> list[ListedFile]:
        """The files in the order of a file tree: in each folder, its folders and then its files."""
        records, files = iter(self.git.records("diff-tree", "-r", "-M", self.base, self.tip)), []
        for details in records:
            old_mode, mode, old_id, new_id, status = details[1:].split()
            old_path = next(records)
            files.append(
                ListedFile(
                    path=next(records) if status[0] == "R" else old_path,
                    old_path=old_path,
                    status=_STATUSES.get(status[0], "changed"),
                    old=None if status == "A" else Entry(old_mode, old_id),
                    new=None if status == "D" else Entry(mode, new_id),
                )
            )
        return sorted(files, key=lambda file: (*file.path.split("/")[:-1], "\U0010ffff", file.path))

    def file(self, file_id: str) -> ListedFile:
        if found := next((file for file in self.files if file.id == file_id), None):
            return found
        raise Refused("this change has no such file", code="not_found")

    def named(self, path: str) -> ListedFile | None:
        """Return the file that a verdict or a reviewer names, perhaps from a subfolder of the repository."""
        if path in self._by_path:
            return self._by_path[path]
        below = [file for name, file in self._by_path.items() if name.endswith(f"/{path}")]
        return below[0] if len(below) == 1 else None

    @cached_property
    def _by_path(self) -> dict[str, ListedFile]:
        before = {display_path(file.old_path): file for file in self.files}
        return before | {display_path(file.path): file for file in self.files}

    def counts(self) -> dict[str, tuple[int, int]]:
        """Return the added and removed lines of each file, by its path. This reads every file."""
        stats = self.git.records("diff-tree", "-r", "-M", "--numstat", "--histogram", self.base, self.tip)
        records, counts = iter(stats), {}
        for record in records:
            added, removed, path = record.split("\t", 2)
            if not path:  # a rename, whose two paths follow
                _, path = next(records), next(records)
            counts[path] = (int(added), int(removed)) if added.isdigit() else (0, 0)
        return counts

    def read(self, file: ListedFile) -> FileDiff:
        """Return every line of a file, changed or not."""
        sizes = self._sizes(file)
        in_bytes = " → ".join(f"{size:,}" for size in sizes) + " bytes"
        if max(sizes, default=0) > MAX_FILE_BYTES:
            why = f"This file is over the limit of {MAX_FILE_BYTES // 2**20} MiB ({in_bytes})."
            return FileDiff(file.path, file.note, why_no_lines=why)
        stored = self.contents(file.old), self.contents(file.new)
        old, new = map(_without_utf_16, stored)
        if b"\0" in old[:8000] + new[:8000]:  # git's own rule
            return FileDiff(file.path, file.note, why_no_lines=f"This is a binary file ({in_bytes}).")
        lines, is_same = self.compare(old, new), old == new
        added, removed = (sum(line.kind == kind for line in lines) for kind in ("added", "removed"))
        formats = {"UTF-16": (old, new) != stored, "CRLF line ends": _are_crlf(old, new)}
        return FileDiff(
            file.path,
            file.note,
            added,
            removed,
            lines,
            why_no_lines="" if not is_same else "Its text is unchanged." if old else "This file is empty.",
            format=" and ".join(name for name, holds in formats.items() if holds),
        )

    def contents(self, entry: Entry | None) -> bytes:
        if entry and entry.mode == SUBMODULE:
            return f"Commit {entry.object_id}\n".encode()
        data = next(self.git.blobs([entry.object_id])) if entry else b""
        return data + b"\n" if entry and entry.mode == SYMLINK else data

    def compare(self, old: bytes, new: bytes) -> list[Line]:
        """Return the lines of two versions of a file, merged in the order of a unified diff."""
        is_crlf, lines, old_number, new_number = _are_crlf(old, new), [], 0, 0
        old_lines, new_lines = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
        for sign in self._signs(old, new, len(old_lines), len(new_lines)):
            old_number, new_number = old_number + (sign != "+"), new_number + (sign != "-")
            data = new_lines[new_number - 1] if sign == "+" else old_lines[old_number - 1]
            numbers = None if sign == "+" else old_number, None if sign == "-" else new_number
            lines.append(Line(KINDS[sign], *numbers, text_of(data, is_crlf=is_crlf)))
            if sign != " " and not data.endswith(b"\n"):
                lines.append(NO_NEWLINE)
        return lines

    def _signs(self, old: bytes, new: bytes, old_count: int, new_count: int) -> Iterator[str]:
        if not (old and new):
            yield from "-" * old_count + "+" * new_count
            return
        patch, done = self.git.run("diff", *_EVERY_LINE, *self.git.write_blobs([old, new])), 0
        for line in patch[patch.find(b"\n@@ ") + 1 :].split(b"\n"):
            if hunk := _HUNK.match(line):
                before = int(hunk[1]) - (hunk[2] != b"0")
                yield from " " * (before - done)
                done = before
            elif (sign := line[:1].decode("latin-1")) in KINDS:
                yield sign
                done += sign != "+"
        yield from " " * (old_count - done)

    def _sizes(self, file: ListedFile) -> list[int]:
        blobs = [each.object_id for each in (file.old, file.new) if each and each.mode != SUBMODULE]
        sizes = self.git.text("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(blobs).encode())
        return [int(size) for size in sizes.split("\n") if size.isdigit()]


def _are_crlf(*versions: bytes) -> bool:
    return has_only_crlf(b"".join(versions))


def _without_utf_16(data: bytes) -> bytes:
    is_marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16").encode() if is_marked else data
    except UnicodeDecodeError:
        return data
