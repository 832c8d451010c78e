"""Import resolution for Python: relative imports, and absolute ones from folders likely to be on sys.path."""

import posixpath
import sys
from functools import cached_property

from roundtable.repo.resolvers.base import Resolver, folder_of, folders_above, joined, nearest_first, stem_of
from roundtable.symbols.imports import Import

_ENDINGS = ("/__init__.py", ".py", "/__init__.pyi", ".pyi")


class Python(Resolver):
    """The resolver for Python."""

    def resolve(self, importer: str, written: Import) -> list[str]:
        module = written.module.lstrip(".")
        if dots := len(written.module) - len(module):
            bases = folders_above(importer)[dots - 1 : dots]
        else:
            bases = self._search_path(importer, module.partition(".")[0])
        parts = module.split(".")
        return self.first_of(
            joined(joined(base, *names) + ending)
            for base in bases
            for names in ([*parts, written.member], parts)
            for ending in (_ENDINGS if any(names) else _ENDINGS[::2])
        )

    def search_hint(self, path: str) -> str:
        return "" if stem_of(path) == "__init__" else stem_of(path)

    def _search_path(self, importer: str, top_name: str) -> list[str]:
        around = [folder for folder in folders_above(importer) if folder not in self._packages]
        if top_name in sys.stdlib_module_names:
            return around[:1]
        return [*around, ".", "src", *nearest_first(importer, self._source_roots.get(top_name, ()))]

    @cached_property
    def _packages(self) -> set[str]:
        return {folder_of(path) for path in self.paths if path.endswith(("__init__.py", "__init__.pyi"))}

    @cached_property
    def _source_roots(self) -> dict[str, list[str]]:
        """The folders that contain a top-level package, by the package's name."""
        roots: dict[str, list[str]] = {}
        for package in sorted(self._packages - {"."}):
            if folder_of(package) not in self._packages:
                roots.setdefault(posixpath.basename(package), []).append(folder_of(package))
        return roots
