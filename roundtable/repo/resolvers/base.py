"""What the resolvers share. They see only the open files, so no import can lead to a closed one."""

import contextlib
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from roundtable.core.errors import RoundtableError
from roundtable.repo.visible import VisibleFiles
from roundtable.symbols.imports import Import


class Resolver(ABC):
    def __init__(self, files: VisibleFiles, paths: Iterable[str]) -> None:
        self._files = files
        self.paths = dict.fromkeys(paths).keys()

    @abstractmethod
    def resolve(self, importer: str, written: Import) -> list[str]:
        """Files, or the folders of a package. Empty for a module from outside the root."""

    @abstractmethod
    def clue_to(self, path: str) -> str:
        """Text that every importer of the file holds, to spare parsing the others. It may be empty."""

    def targets_for(self, path: str) -> set[str]:
        """An import that resolves to one of these imports the file."""
        return {path}

    def first_of(self, candidates: Iterable[str]) -> list[str]:
        return next(([path] for path in candidates if path in self.paths), [])

    def text_of(self, path: str) -> str:
        """Empty for a file that is absent or closed."""
        with contextlib.suppress(RoundtableError):
            if path in self.paths:
                return self._files.read(path).decode("utf-8-sig", errors="replace")
        return ""

    def manifests(self, name: str) -> Iterator[tuple[str, str]]:
        """The folder and the text of each file with this name."""
        for path in self.paths:
            if posixpath.basename(path) == name:
                yield folder_of(path), self.text_of(path)


def joined(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


def folder_of(path: str) -> str:
    return joined(path, "..")


def folders_above(path: str) -> list[str]:
    """The nearest first, and the root last."""
    return [str(folder) for folder in PurePosixPath(path).parents]


def stem_of(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def nearest_first(importer: str, paths: Iterable[str]) -> list[str]:
    """For a root with several projects that use the same names."""
    return sorted(paths, key=lambda path: -len(posixpath.commonpath([importer, path])))
