"""The files that detection reads: those of a commit, or of a folder on disk."""

import json
import os
import posixpath
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any

from roundtable.workspace import contents
from roundtable.workspace.git import SUBMODULE, SYMLINK, Git
from roundtable.workspace.source import Source

MAX_FILE_BYTES = 2**20  # a larger file is read as empty
MAX_PROJECT_DEPTH = 3
_MAX_SEARCHED_FILES = 200
_MAX_WALKED_DEPTH = 12
_NOT_OWN_CODE = re.compile(
    r"\..*|node_modules|bower_components|venv|site-packages|_?vendor(ed)?|third[_-]?party"
    r"|(__)?fixtures?(__)?|testdata",
    re.IGNORECASE,
)
# Inside a folder of source these are ordinary names, as in src/test/java/com/example/demo.
_EXAMPLES_OR_OUTPUT = re.compile(r"_?examples?|samples?|demos?|docs?|dist|build|target", re.IGNORECASE)
_SOURCE_FOLDERS = ("src", "lib", "internal", "pkg", "cmd", "test", "tests")
# A manifest in one of these is a test's input, or a project that the usual test run leaves out.
_HOLDS_NO_PROJECT = re.compile(r"(__)?tests?(__)?|e2e|bench(es|marks?)?|fuzz|templates?|.*\{\{.*", re.I)


class _Paths:
    """Searches the paths of a project's own files, from the top down: none in fixtures or dependencies."""

    def __init__(self, every: tuple[str, ...]) -> None:
        self.every, folders = every, list(map(folder_of, every))
        own = {each for each in set(folders) if not any(map(_NOT_OWN_CODE.fullmatch, _parents(each)))}
        self.main_folders = {each for each in own if not _is_example_or_output(each)}
        found = sorted(
            (at.count("/"), path, at) for path, at in zip(every, folders, strict=True) if at in own
        )
        self._own = [path for _, path, _ in found]
        self._main = [path for _, path, folder in found if folder in self.main_folders]
        self.matching = cache(self._matching)

    def _matching(self, pattern: str, folder: str, with_examples: bool) -> tuple[str, ...]:
        ends_with, skipped = re.compile(rf"/(?:{pattern})$").search, len(folder)
        paths = self._own if with_examples else self._main
        return tuple(path for path in paths if path.startswith(folder) and ends_with(f"/{path[skipped:]}"))


_paths_of = lru_cache(2)(_Paths)  # a run asks about many commits, and most of them have the same paths


class Files(ABC):
    """A project's files. Paths are relative to its folder, and a folder is "" or ends with a slash."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @abstractmethod
    def _listing(self) -> Iterable[str]:
        """Return the paths of the files in the project's folder and below it."""

    @abstractmethod
    def _read(self, path: str) -> bytes:
        """Return the contents of a file that exists."""

    @abstractmethod
    def has(self, path: str) -> bool:
        """Return whether there is a file at this path."""

    @abstractmethod
    def is_executable(self, path: str) -> bool:
        """Return whether a file that exists may be run."""

    @cached_property
    def _paths(self) -> _Paths:
        return _paths_of(tuple(self._listing()))

    def matching(self, pattern: str, folder: str = "", *, with_examples: bool = False) -> list[str]:
        """Return the files in or below `folder` whose path ends with a match of the regular expression."""
        return list(self._paths.matching(pattern, folder, with_examples))

    def settings(self, pattern: str) -> list[str]:
        """Return the files whose path ends with a match, also those in a hidden folder such as .cargo."""
        ends_with = re.compile(rf"(?:^|/)(?:{pattern})$").search
        folders = {"", *self._paths.main_folders}
        found = (path for path in self._paths.every if (at := ends_with(path)) and _before(at) in folders)
        return sorted(found)[:_MAX_SEARCHED_FILES]

    def projects(self, manifest: str) -> list[str]:
        """Return the folders with a file whose name matches `manifest`, from the top down."""
        folders = dict.fromkeys(map(folder_of, self.matching(manifest)))
        return [
            folder
            for folder in folders
            if folder.count("/") <= MAX_PROJECT_DEPTH
            and not any(map(_HOLDS_NO_PROJECT.fullmatch, _parents(folder)))
        ]

    def upwards(self, folder: str) -> list[str]:
        """Return a folder and each one above it, up to the top of the repository."""
        names = _parents(folder)
        inside = ["".join(f"{name}/" for name in names[:depth]) for depth in range(len(names), -1, -1)]
        return inside + ["../" * (up + 1) for up in range(self.source.subfolder.count("/"))]

    def text(self, path: str) -> str:
        """Return a file's text with plain newlines, or an empty string if it is missing."""
        data = self._read(path) if self.has(path) else b""
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        return data.decode(encoding, errors="replace").replace("\r\n", "\n")

    def any_contains(self, paths: list[str], pattern: str) -> bool:
        """Return whether the regular expression is found in one of these files."""
        return any(re.search(pattern, self.text(path), re.MULTILINE) for path in paths[:_MAX_SEARCHED_FILES])

    def manifest(self, path: str) -> dict[str, Any]:
        """Return the keys of a JSON or TOML file. A missing or broken one has none."""
        try:
            return table((json.loads if path.endswith(".json") else tomllib.loads)(self.text(path)))
        except (ValueError, RecursionError):
            return {}

    def from_top(self, path: str) -> str:
        """Return the same path from the top of the repository."""
        return posixpath.normpath(self.source.subfolder + path)


class CommitFiles(Files):
    """The files of a commit."""

    def __init__(self, source: Source, git: Git, commit: str) -> None:
        super().__init__(source)
        self._git, self._commit = git, commit
        self._entries = {path: each for path, each in git.entries(commit).items() if each.mode != SUBMODULE}

    def _listing(self) -> Iterable[str]:
        folder = self.source.subfolder
        return (path.removeprefix(folder) for path in self._entries if path.startswith(folder))

    def _read(self, path: str) -> bytes:
        entry = self._entries[self.from_top(path)]
        if entry.size > MAX_FILE_BYTES or entry.mode == SYMLINK:
            return b""
        name = self.from_top(path)
        return contents.read_if_possible(self._git, self._commit, {name: entry}, MAX_FILE_BYTES)[name]

    def has(self, path: str) -> bool:
        return self.from_top(path) in self._entries

    def is_executable(self, path: str) -> bool:
        return self._entries[self.from_top(path)].mode.endswith("755")


class FolderFiles(Files):
    """The files on disk. In a git checkout, those that git ignores are not searched."""

    def __init__(self, source: Source, git: Git) -> None:
        super().__init__(source)
        self._git, self._folder = git, git.cwd

    def _listing(self) -> Iterable[str]:
        if self.source.repository:
            yield from self._git.records("ls-files", "--cached", "--others", "--exclude-standard")
            return
        for folder, folders, names in os.walk(self._folder):
            place = Path(folder).relative_to(self._folder)
            is_deep = len(place.parts) >= _MAX_WALKED_DEPTH or "pyvenv.cfg" in names
            folders[:] = [] if is_deep else [name for name in folders if not _NOT_OWN_CODE.fullmatch(name)]
            yield from (str(PurePosixPath(place, name)) for name in names)

    def _read(self, path: str) -> bytes:
        file = self._folder / path
        is_readable = os.access(file, os.R_OK) and not file.is_symlink()
        return file.read_bytes() if is_readable and file.stat().st_size <= MAX_FILE_BYTES else b""

    def has(self, path: str) -> bool:
        return os.path.isfile(self._folder / path)  # noqa: PTH113 (Path raises in an unreadable folder)

    def is_executable(self, path: str) -> bool:
        return os.access(self._folder / path, os.X_OK)


def folder_of(path: str) -> str:
    """Return the folder that holds a file."""
    return path[: path.rfind("/") + 1]


def outermost(folders: list[str]) -> list[str]:
    """Return the folders that are not inside another of them."""
    return [
        each for each in folders if not any(each != other and each.startswith(other) for other in folders)
    ]


def table(value: object, *keys: str) -> dict[str, Any]:
    """Return the mapping at `keys` in a manifest, or an empty one if anything else is there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _is_example_or_output(path: str) -> bool:
    outside_source = takewhile(lambda name: name not in _SOURCE_FOLDERS, _parents(path))
    return any(map(_EXAMPLES_OR_OUTPUT.fullmatch, outside_source))


def _before(match: re.Match[str]) -> str:
    """Return the folder in which a match of the end of a path begins."""
    return match.string[: match.start() + 1] if match.start() else ""


def _parents(path: str) -> list[str]:
    return path.split("/")[:-1]
