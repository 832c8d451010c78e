"""Import resolution for JavaScript and TypeScript: relative paths, tsconfig aliases and monorepo packages."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from roundtable.core.jsonc import parse_jsonc
from roundtable.repo.resolvers.base import Resolver, folder_of, folders_above, joined, stem_of
from roundtable.repo.visible import VisibleFiles
from roundtable.symbols.imports import Import

_EXTENSIONS = (".ts", ".tsx", ".d.ts", ".js", ".jsx", ".mts", ".cts", ".mjs", ".cjs", ".json")
_COMPILED_FROM = {".js": (".ts", ".tsx", ".d.ts"), ".jsx": (".tsx",), ".mjs": (".mts",), ".cjs": (".cts",)}
_CONFIGS = ("tsconfig.json", "tsconfig.app.json", "jsconfig.json")
_ENTRY_KEYS = ("source", "module", "main", "types")

Settings = dict[str, tuple[str, Any]]  # each compiler option, with the folder of the file that sets it


class EcmaScript(Resolver):
    """The resolver for JavaScript and TypeScript."""

    def __init__(self, files: VisibleFiles, paths: Iterable[str]) -> None:
        super().__init__(files, paths)
        self._settings: dict[str, Settings] = {}

    def resolve(self, importer: str, written: Import) -> list[str]:
        name = written.module.partition("?")[0]  # a bundler's "./icon.svg?raw"
        if name.partition("/")[0] in (".", ".."):
            places = [joined(folder_of(importer), name)]
        else:
            places = [*self._aliased(importer, name), *self._in_a_package(name)]
        return self.first_of(file for place in places for file in _files_at(place))

    def search_hint(self, path: str) -> str:
        """Return the file's stem, or "" if it is an index file or a manifest may give it another name."""
        stem = stem_of(path)
        manifests = (each for each in self.paths if re.search(r"(package|[jt]sconfig[^/]*)\.json$", each))
        return "" if stem == "index" or any(stem in self.text_of(each) for each in manifests) else stem

    def _aliased(self, importer: str, name: str) -> Iterator[str]:
        for folder in folders_above(importer):
            configs = [config for file in _CONFIGS if (config := joined(folder, file)) in self.paths]
            for config in configs:
                yield from _places_for(name, self._settings_in(config))
            if configs:
                return

    def _settings_in(self, config: str) -> Settings:
        if config not in self._settings:
            settings = self._settings[config] = {}  # cached first, as two configs may extend each other
            data, folder = parse_jsonc(self.text_of(config)), folder_of(config)
            for parent in _strings(data.get("extends")):
                settings |= self._settings_in(joined(folder, parent.removesuffix(".json") + ".json"))
            settings |= {key: (folder, value) for key, value in _object(data.get("compilerOptions")).items()}
        return self._settings[config]

    def _in_a_package(self, name: str) -> Iterator[str]:
        for package, (folder, manifest) in self._packages.items():
            if name == package:
                entries = (entry for key in _ENTRY_KEYS for entry in _strings(manifest.get(key)))
                yield from (joined(folder, entry) for entry in (*entries, "src", "."))
            elif name.startswith(f"{package}/"):
                yield from (joined(folder, base, name[len(package) + 1 :]) for base in (".", "src"))

    @cached_property
    def _packages(self) -> dict[str, tuple[str, dict[str, Any]]]:
        """The folder and the parsed package.json of each package, by package name."""
        manifests = ((folder, parse_jsonc(text)) for folder, text in self.manifests("package.json"))
        return {name: (folder, data) for folder, data in manifests for name in _strings(data.get("name"))}


def _files_at(place: str) -> Iterator[str]:
    yield place
    stem, extension = posixpath.splitext(place)
    yield from (stem + source for source in _COMPILED_FROM.get(extension, ()))
    yield from (place + each for each in _EXTENSIONS)
    yield from (joined(place, f"index{each}") for each in _EXTENSIONS)


def _places_for(name: str, settings: Settings) -> Iterator[str]:
    """Yield the paths that a name may mean: by `paths`, most specific pattern first, then by `baseUrl`."""
    folder, base_url = settings.get("baseUrl", (".", None))
    bases = [joined(folder, base) for base in _strings(base_url)]
    folder, aliases = settings.get("paths", (".", None))
    for pattern in sorted(_object(aliases), key=lambda each: ("*" in each, -each.find("*"))):
        before, star, after = pattern.partition("*")
        if name == pattern or (star and name.startswith(before) and name.endswith(after)):
            matched = name.removeprefix(before).removesuffix(after)
            for target in _strings(aliases[pattern]):
                yield joined(bases[0] if bases else folder, target.replace("*", matched))
    yield from (joined(base, name) for base in bases)


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _strings(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
