"""Finding the repository's file that a test runner means by a path, a module or a class."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

_MODULE_SUFFIXES = (".py", ".java", ".kt", ".groovy", ".scala")
_MAX_NAME_PARTS = 50
_MAX_PATH_CHARS = 4096  # no file has a longer path, and resolving one takes quadratic time
_MAX_SOURCE_BYTES = 8 * 2**20


class Sources:
    """The tracked files of a worktree. Paths are from its top, and a folder is "" or ends with a slash."""

    def __init__(self, top: Path, files: Collection[str]) -> None:
        self.top, self.files = top.resolve(), frozenset(files)
        self._found: dict[tuple[str, str], str] = {}

    def relative(self, path: Path | str) -> str:
        """Return an absolute path as one from the top, or "" if it is not below the top."""
        if len(str(path)) > _MAX_PATH_CHARS:
            return ""
        real = Path(os.path.realpath(str(path).replace("\0", "")))
        return str(real.relative_to(self.top)) if self.top in real.parents else ""

    def folder(self, path: Path | str) -> str:
        """Return an absolute path as a folder from the top."""
        return f"{inside}/" if (inside := self.relative(path)) else ""

    def folders_with(self, name: str) -> list[str]:
        """Return the folders that hold a file with this name."""
        ending = f"/{name}"
        return sorted(file.removesuffix(name) for file in self.files if file.endswith(ending) or file == name)

    def text(self, file: str) -> str:
        """Return the start of a file's text, or "" if it is gone or leads out of the worktree."""
        path = self.top / file
        if not (self.relative(path) and path.is_file() and os.access(path, os.R_OK)):
            return ""
        with path.open(encoding="utf-8-sig", errors="replace") as opened:
            return opened.read(_MAX_SOURCE_BYTES)

    def stamps(self) -> dict[str, tuple[int, int] | None]:
        """Return each file's time of change and size. They show a write even if the content was put back."""
        top = str(self.top)
        return {file: _stamp(f"{top}/{file}") for file in self.files}

    def find(self, name: str, near: str) -> str:
        """Return the file for a name such as `tests.test_a.Case`, `com.x.ATest` or `src/a.test.ts`, or "".

        The name may be relative to any folder. Of several files, the one closest to the folder `near` wins.
        """
        if (name, near) not in self._found:
            self._found[name, near] = self._find(name.replace("/", ".").split(".")[:_MAX_NAME_PARTS], near)
        return self._found[name, near]

    def _find(self, parts: list[str], near: str) -> str:
        def distance(file: str) -> tuple[int, int, str]:
            shared = os.path.commonprefix([file.split("/"), near.split("/")])  # noqa: RUF071
            return -len(shared), len(file), file

        for end in range(len(parts), 0, -1):
            ending = "." + ".".join(parts[:end])
            candidates = self._dotted_names.get(tuple(parts[:end][-2:]), ())
            if files := [file for dotted, file in candidates if dotted.endswith(ending)]:
                return min(files, key=distance)
        return ""

    @cached_property
    def _dotted_names(self) -> dict[tuple[str, ...], list[tuple[str, str]]]:
        """Each file with its path in dots, by the last part and by the last two parts of that."""
        index = defaultdict(list)
        for file in self.files:
            names = [file, file.rpartition(".")[0]] if file.endswith(_MODULE_SUFFIXES) else [file]
            for dotted in (f".{name}".replace("/", ".") for name in names if "." in file):
                parts = dotted.split(".")
                index[*parts[-2:]].append((dotted, file))
                if not file.endswith(f".{parts[-1]}"):  # a suffix alone names no file
                    index[*parts[-1:]].append((dotted, file))
        return index


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return (0, 0) if stat.S_ISDIR(found.st_mode) else (found.st_mtime_ns, found.st_size)  # a submodule
