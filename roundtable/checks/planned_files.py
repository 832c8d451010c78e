"""Which changed files the text of a task and its plan accounts for."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from roundtable.core import globs
from roundtable.core.errors import ConfigError
from roundtable.workspace.file_changes import FileChange
from roundtable.workspace.lock_files import MANIFESTS

_PATH_LIKE = re.compile(r"[\w.*@+\[\]/-]+", re.ASCII)
# A name from the code: in backticks, called, or written in snake_case or camelCase.
_IDENTIFIER = re.compile(r"`(\w{3,})`|\b(\w{3,})\(|\b([^\W_]+_\w+|[A-Za-z][a-z0-9]+[A-Z]\w*)\b(?![/.]\w)")
_TEST = re.compile(
    r"(^|/)(_*(tests?|specs?|e2e|testdata|fixtures|snapshots|mocks)_*/|tests?[_.])"
    r"|[._-](test|spec)s?\.\w+$|(Test|IT)s?\.\w+$"
)
_CHANGELOG = re.compile(r"(^|/)\.?(change(s|logs?|sets?)|history|news)(\.(md|rst|txt)$|(\.d)?/|$)", re.I)
_INDEX = re.compile(r"__init__\.pyi?|(mod|lib)\.rs|index\.[cm]?[jt]sx?")  # these list a folder's modules
_DOCUMENT = re.compile(r"\.(mdx?|rst|adoc)$")
_OTHER_MANIFEST = re.compile(r"requirements.*\.(txt|in)|setup\.(py|cfg)|pom\.xml")
_ABOUT_DOCUMENTS = re.compile(r"\bdoc(s|ument\w*)\b", re.I)
_ABOUT_DEPENDENCIES = re.compile(r"\b(dependenc|librar(y|ies)\b|crate|install|upgrade|bump)", re.I)


class PlannedFiles:
    """The files that a text names, and those that go with them."""

    def __init__(self, text: str, paths: Collection[str]) -> None:
        """`paths` are the repository's files, before and after the change."""
        self._text, self._paths = text, paths
        tokens = {
            token.rstrip(".").removeprefix("./") for token in _PATH_LIKE.findall(text.replace("\\", "/"))
        }
        self._tokens = tokens | {token.strip("*[]") for token in tokens}  # Markdown's bold text and links
        self._globs = [f"**/{token}" for token in tokens if _is_a_glob(token)]
        self._words = {_plain(word) for word in re.findall(r"[\w-]+", text)}
        self._identifiers = {"".join(groups) for groups in _IDENTIFIER.findall(text)}

    def names_file(self, path: str) -> bool:
        """Return whether the text has the file's name, with any of its folders."""
        if not _PATH_LIKE.fullmatch(name := PurePosixPath(path).name):
            return name in self._text
        return not self._tokens.isdisjoint(_endings(path))

    def outside(self, files: list[FileChange]) -> list[str]:
        """Return the paths of the files that the text does not account for.

        A text that names no file, or only tests, says nothing about where the work goes. Then there are none.
        """
        # The files that import a module change when it is moved or deleted.
        gone = (file.old.path for file in files if file.old and (not file.new or file.path != file.old.path))
        names = self._identifiers | {PurePosixPath(path).stem for path in gone if self.names_file(path)}
        covered = {PurePosixPath(file.path) for file in files if self._covers(file, names)}
        folders = {path.parent for path in covered}
        others = (path for file in files if (path := PurePosixPath(file.path)) not in covered)
        found = [str(path) for path in others if not (_INDEX.fullmatch(path.name) and path.parent in folders)]
        return found if found and self._names_some_code() else []

    def _names_some_code(self) -> bool:
        # Most of a large repository's paths fail the first, cheap check.
        likely = (
            path for path in self._paths if (name := path.rpartition("/")[2]) in self._text and "." in name
        )
        return any(self.names_file(path) and not _TEST.search(path) for path in likely)

    def _covers(self, file: FileChange, identifiers: set[str]) -> bool:
        if file.kind in ("lock file", "generated") or _CHANGELOG.search(file.path):
            return True
        if _TEST.search(file.path) and file.new:
            return True
        if any(self._mentions(version.path) for version in (file.old, file.new) if version):
            return True
        name = PurePosixPath(file.path).name
        if _DOCUMENT.search(name) and _ABOUT_DOCUMENTS.search(self._text):
            return True
        if (name in MANIFESTS or _OTHER_MANIFEST.fullmatch(name)) and _ABOUT_DEPENDENCIES.search(self._text):
            return True
        # The text may name a function and leave the engineer to find its definition and its callers.
        return bool(file.new) and any(
            not identifiers.isdisjoint(re.findall(r"\w+", hunk)) for hunk in file.hunks
        )

    def _mentions(self, path: str) -> bool:
        """Return whether the text names the file, its module, one of its folders, or a glob for it."""
        file = PurePosixPath(path)
        folders = [ending for folder in file.parents[:-1] for ending in _endings(str(folder))]
        return (
            self.names_file(path)
            or (len(stem := _plain(file.name.partition(".")[0])) > 2 and stem in self._words)
            or any(f"{each}/" in self._tokens or f"`{each}`" in self._text for each in folders)
            or any("/" in each and each in self._tokens for each in folders)
            or bool(globs.matching([path], self._globs))
        )


def _is_a_glob(token: str) -> bool:
    try:
        return bool(re.search(r"\*\.\w|\w/\*", token) and globs.parse(token))
    except ConfigError:
        return False


def _endings(path: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c` for `a/b/c`. A plan may give a path from any folder above the file."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _plain(name: str) -> str:
    """Return a name so that `UserService`, `user_service` and `user-service` are equal."""
    return re.sub(r"[_-]", "", name).lower()
