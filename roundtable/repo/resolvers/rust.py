"""Import resolution for Rust: a path resolves to the file of the innermost module that it names."""

import posixpath
import tomllib
from functools import cached_property

from roundtable.repo.resolvers.base import Resolver, folder_of, folders_above, joined, stem_of
from roundtable.symbols.imports import Import

_FOLDER_OWNERS = ("mod.rs", "lib.rs", "main.rs")
_FOLDERS_OF_CRATES = ("src/bin", "tests", "examples", "benches")  # each file in one is a crate


class Rust(Resolver):
    """The resolver for Rust."""

    def resolve(self, importer: str, written: Import) -> list[str]:
        first, *rest = names = [name.removeprefix("r#") for name in written.module.lstrip(":").split("::")]
        here = joined(self._folder_of_submodules(importer), *written.within)
        if first == "crate":
            return self._innermost(self._crate_root(importer), rest)
        if first == "super":
            climbs = names.count("super")
            if climbs <= len(written.within):
                return self._innermost(importer, [*written.within[:-climbs], *names[climbs:]])
            return self._innermost(self._file_of(joined(here, *[".."] * climbs)), names[climbs:])
        if first == "self" or self._submodule(here, first):
            return self._innermost(importer, [*written.within, *(rest if first == "self" else names)])
        return self._innermost(self._libraries.get(first), rest)

    def search_hint(self, path: str) -> str:
        """Return the file's stem, or "" if importers may call it `super`, `crate` or a library's name."""
        below = self._folder_of_submodules(path)
        if below == folder_of(path) or any(other.startswith(f"{below}/") for other in self.paths):
            return ""
        return "" if path in self._libraries.values() else stem_of(path)

    def _innermost(self, start: str | None, names: list[str]) -> list[str]:
        """Return `[file]` for the deepest module of `names` that has a file, or else `[start]`.

        The list is empty if there is no `start`.
        """
        if not start:
            return []
        found, folder = [start], self._folder_of_submodules(start)
        for name in names:  # a name with no file may be an inline `mod` block, with files below it
            found, folder = self._submodule(folder, name) or found, joined(folder, name)
        return found

    def _submodule(self, folder: str, name: str) -> list[str]:
        return self.first_of(joined(folder, file) for file in (f"{name}.rs", f"{name}/mod.rs"))

    def _file_of(self, folder: str) -> str | None:
        """Return the file of the module whose submodules are in this folder."""
        candidates = [f"{folder}.rs", *(joined(folder, name) for name in _FOLDER_OWNERS)]
        return next(iter(self.first_of(candidates)), None)

    def _folder_of_submodules(self, path: str) -> str:
        is_owner = posixpath.basename(path) in _FOLDER_OWNERS or path in self._other_crate_roots
        return folder_of(path) if is_owner else path.removesuffix(".rs")

    def _crate_root(self, path: str) -> str | None:
        if path in self._other_crate_roots or posixpath.basename(path) in ("lib.rs", "main.rs"):
            return path
        roots = (joined(folder, name) for folder in folders_above(path) for name in ("lib.rs", "main.rs"))
        return next(iter(self.first_of(roots)), None)

    @cached_property
    def _other_crate_roots(self) -> set[str]:
        """The files that are crate roots whatever their names: binaries, tests, build scripts, libraries."""
        packages = [folder for folder, _ in self.manifests("Cargo.toml")]
        folders = {joined(package, name) for package in packages for name in _FOLDERS_OF_CRATES}
        in_folders = {path for path in self.paths if path.endswith(".rs") and folder_of(path) in folders}
        return {*in_folders, *self._libraries.values(), *(joined(each, "build.rs") for each in packages)}

    @cached_property
    def _libraries(self) -> dict[str, str]:
        """The root file of each library crate, by the name that `use` gives it."""
        libraries = {}
        for folder, text in self.manifests("Cargo.toml"):
            try:
                manifest = tomllib.loads(text)
                library = manifest.get("lib", {})
                name = (library.get("name") or manifest["package"]["name"]).replace("-", "_")
                start = joined(folder, library.get("path", "src/lib.rs"))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                continue  # a workspace's manifest, or a half-edited one
            if start in self.paths:
                libraries[name] = start
        return libraries
