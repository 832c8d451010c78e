"""Import resolution for Java: a package is a path of folders, under any source folder."""

import posixpath
from functools import cached_property

from roundtable.repo.resolvers.base import Resolver, folder_of, nearest_first
from roundtable.symbols.imports import Import


class Java(Resolver):
    """The resolver for Java."""

    def resolve(self, importer: str, written: Import) -> list[str]:
        parts = written.module.split(".")
        if written.member and (folders := self._ending_in("/".join(parts))):
            return folders  # main and test sources may share a package
        for length in range(len(parts), 1, -1):  # the last parts may be a nested class or a static member
            if files := self._ending_in("/".join(parts[:length]) + ".java"):
                return nearest_first(importer, files)[:1]
        return []

    def search_hint(self, path: str) -> str:
        return posixpath.basename(posixpath.dirname(path))

    def targets_for(self, path: str) -> set[str]:
        return {path, folder_of(path)}

    def _ending_in(self, tail: str) -> list[str]:
        alike = self._by_last_name.get(posixpath.basename(tail), ())
        return [path for path in alike if f"/{path}".endswith(f"/{tail}")]

    @cached_property
    def _by_last_name(self) -> dict[str, list[str]]:
        """The Java files and their folders, indexed by the last part of their paths."""
        files = {path for path in self.paths if path.endswith(".java")}
        index: dict[str, list[str]] = {}
        for path in sorted(files | set(map(folder_of, files))):
            index.setdefault(posixpath.basename(path), []).append(path)
        return index
