"""Paths on a file system that ignores case, as macOS's does by default. There, `Foo.py` is `foo.py`."""

import functools
import itertools
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path


def fold(text: str) -> str:
    """Return a form of the text that is the same in whichever case and Unicode form it is written."""
    if text.isascii():
        return text.lower()
    return "".join(map(fold_letter, unicodedata.normalize("NFC", text)))


def fold_letter(letter: str) -> str:
    """Return a letter's folded form. It is always one letter, so that a glob's `?` still matches it."""
    return next(form for form in (letter.casefold(), letter.lower(), letter) if len(form) == 1)


@functools.lru_cache(256)
def ignores_case(folder: Path) -> bool:
    """Return whether a folder ignores case, by asking it for one of its entries in the other case.

    Nothing is written. If the folder has no entry to try, the one above it decides.
    """
    names = _names_in(folder)
    for name in names:
        if name.isascii() and name.swapcase() != name:
            return name.swapcase() not in names and os.path.lexists(folder / name.swapcase())
    return folder != folder.parent and ignores_case(folder.parent)


def as_on_disk(folder: Path, path: Path | str) -> Path:
    """Return `folder / path`, with each name of `path` that exists spelled as its folder lists it."""
    for name in Path(path).parts:
        if os.path.lexists(folder / name) and name not in (names := _names_in(folder)):
            name = next((each for each in names if fold(each) == fold(name)), name)
        folder /= name
    return folder


def real_path(path: Path) -> Path:
    """Return the one name of a file or folder: absolute, with no symlink, and spelled as on disk."""
    path = Path(os.path.realpath(path))  # `Path.resolve` raises at a loop of symlinks
    return as_on_disk(Path("/"), path.relative_to("/")) if ignores_case(path) else path


def clashes(paths: Iterable[str], existing: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each path that spells a file or folder in a second way, with the first way.

    The first way is that of `existing`, or else that of an earlier one of `paths`.
    """
    exact = {place for path in existing for place in _places_on(path)}
    first = {fold(place): place for place in sorted(exact)}
    for path in paths:
        for place in _places_on(path):
            if place not in exact and first.setdefault(fold(place), place) != place:
                yield path, first[fold(place)]
                break


def namesakes(paths: Iterable[str]) -> list[list[str]]:
    """Return each group of paths that differ only in case."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(fold(path), []).append(path)
    return [group for group in groups.values() if len(group) > 1]


def _places_on(path: str) -> Iterator[str]:
    """Yield the folders above a path, outermost first, and then the path."""
    return itertools.accumulate(path.split("/"), "{}/{}".format)


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (only the names are needed)
    except (OSError, ValueError):  # it is no folder, or cannot be read
        return []
