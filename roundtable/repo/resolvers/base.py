"""The base class of resolvers, and path helpers. Resolvers see only the files that agents may read."""

import contextlib
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from roundtable.core.errors import RoundtableError
from roundtable.repo.visible import VisibleFiles
from roundtable.symbols.imports import Import


class Resolver(ABC):
    """Resolves the imports of one family of languages to paths in the project."""

    def __init__(self, files: VisibleFiles, paths: Iterable[str]) -> None:
        self._files = files
        self.paths = dict.fromkeys(paths).keys()

    @abstractmethod
    def resolve(self, importer: str, written: Import) -> list[str]:
        """Return the files or package folders that an import refers to. Empty for an external module."""

    @abstractmethod
    def search_hint(self, path: str) -> str:
        """Return text that every importer of the file contains, or "" if there is no such text.

        Files without that text need not be parsed.
        """

    def targets_for(self, path: str) -> set[str]:
        """Return the results of `resolve` that count as importing this file."""
        return {path}

    def first_of(self, candidates: Iterable[str]) -> list[str]:
        """Return a list with the first candidate that exists, or an empty list."""
        return next(([path] for path in candidates if path in self.paths), [])

    def text_of(self, path: str) -> str:
        """Return a file's text, or an empty string if it is missing or agents may not read it."""
        with contextlib.suppress(RoundtableError):
            if path in self.paths:
                return self._files.read(path).decode("utf-8-sig", errors="replace")
        return ""

    def manifests(self, name: str) -> Iterator[tuple[str, str]]:
        """Yield the folder and the text of each file with this name."""
        for path in self.paths:
            if posixpath.basename(path) == name:
                yield folder_of(path), self.text_of(path)


def joined(*parts: str) -> str:
    """Join POSIX path parts and normalise the result."""
    return posixpath.normpath(posixpath.join(*parts))


def folder_of(path: str) -> str:
    return joined(path, "..")


def folders_above(path: str) -> list[str]:
    """Return the folders that contain a path, from the nearest up to the root."""
    return [str(folder) for folder in PurePosixPath(path).parents]


def stem_of(path: str) -> str:
    """Return a file's name up to its first dot."""
    return posixpath.basename(path).partition(".")[0]


def nearest_first(importer: str, paths: Iterable[str]) -> list[str]:
    """Sort paths by closeness to the importer, since several subprojects may use the same names."""
    return sorted(paths, key=lambda path: -len(posixpath.commonpath([importer, path])))
