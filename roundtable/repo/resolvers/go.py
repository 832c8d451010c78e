"""Import resolution for Go: an import names a folder, which is found through the project's go.mod files."""

import posixpath
import re
from functools import cached_property

from roundtable.repo.resolvers.base import Resolver, folder_of, folders_above, joined, nearest_first
from roundtable.symbols.imports import Import

_MODULE = re.compile(r'^module\s+"?([^\s"]+)', re.MULTILINE)


class Go(Resolver):
    """The resolver for Go."""

    def resolve(self, importer: str, written: Import) -> list[str]:
        name = written.module
        in_modules = [
            joined(folder, "." + name.removeprefix(module))
            for folder, module in self._modules.items()
            if f"{name}/".startswith(f"{module}/")
        ]
        vendored = [joined(folder, "vendor", name) for folder in folders_above(importer)]
        candidates = [*nearest_first(importer, in_modules), *vendored]
        return [folder for folder in candidates if folder in self._packages][:1]

    def search_hint(self, path: str) -> str:
        folder = folder_of(path)
        return self._modules.get(folder, posixpath.basename(folder))

    def targets_for(self, path: str) -> set[str]:
        return set() if path.endswith("_test.go") else {folder_of(path)}

    @cached_property
    def _modules(self) -> dict[str, str]:
        """The name of each Go module, by its folder."""
        return {
            folder: found[1] for folder, text in self.manifests("go.mod") if (found := _MODULE.search(text))
        }

    @cached_property
    def _packages(self) -> set[str]:
        return {folder_of(path) for path in self.paths if path.endswith(".go")}
