"""What a file imports, and which files import it."""

from collections.abc import Iterator
from typing import NamedTuple

from roundtable.core.errors import RoundtableError
from roundtable.core.text import one_line
from roundtable.repo.resolvers import RESOLVERS
from roundtable.repo.scan import Hit, ScanPage, scan_files
from roundtable.repo.visible import VisibleFiles
from roundtable.symbols.imports import imports_in
from roundtable.symbols.languages import language_of


class Dependency(NamedTuple):
    """One import in a file, and the path in the project that it resolves to, if any."""

    module: str  # as it is written
    line: int
    path: str | None  # a file of the project, or the folder of a Go or Java package


class Dependencies:
    """Finds the imports of one file, and the files that import it."""

    def __init__(self, files: VisibleFiles, path: str) -> None:
        if not (family := _family_of(path)):
            raise RoundtableError(
                f"imports are not read from files such as {path}; look for its name with repo.search"
            )
        every = files.every()
        self._files, self._path = files, path
        self._resolver = RESOLVERS[family](files, every)
        self._possible_importers = [each for each in every if each != path and _family_of(each) == family]

    def imports(self) -> list[Dependency]:
        """Return what the file imports."""
        return list(self._of(self._path, self._files.read(self._path)))

    def importers(self, limit: int, cursor: str | None) -> ScanPage:
        """Return one page of the files that import this one, each with its first such import."""
        targets, hint = (
            self._resolver.targets_for(self._path),
            self._resolver.search_hint(self._path).encode(),
        )

        def first_import(importer: str, source: bytes) -> Iterator[Hit]:
            for dependency in self._of(importer, source) if hint in source else ():
                if dependency.path in targets:
                    yield Hit(importer, dependency.line, dependency.module)
                    return

        return scan_files(self._files, self._possible_importers, first_import, limit, cursor)

    def _of(self, importer: str, source: bytes) -> Iterator[Dependency]:
        """Yield a file's imports, with each project file and each external module only once."""
        seen = {importer}  # a file can import itself, as with Rust's `use super::*` in its tests
        for written in imports_in(importer, source):
            for path in self._resolver.resolve(importer, written) or (None,):
                if (key := path or f"/{written.module}") not in seen:
                    seen.add(key)
                    yield Dependency(one_line(written.module), written.line, path)


def _family_of(path: str) -> str | None:
    language = language_of(path)
    return language.family if language else None
