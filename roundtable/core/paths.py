"""Normalisation of paths, so that each file in a project has one name however a caller writes it."""

import os
import stat
import unicodedata
from pathlib import Path

from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.spelling import as_on_disk, ignores_case
from roundtable.core.text import one_line, well_formed

MAX_PATH_CHARS = 1024
NAME_BYTES, PATH_BYTES = 255, os.pathconf("/", "PC_PATH_MAX") - 1  # 4,095 on Linux, and 1,023 on macOS


class OutsideTheRoot(RoundtableError):
    """The path, or a symlink on it, leads out of the project."""


def path_from_root(root: Path, spelling: str) -> str:
    """Return the path relative to the root, with `.`, `..` and symlinks resolved, and spelled as on disk.

    The root itself is ".". The file need not exist. Raises `OutsideTheRoot` if the path leaves the root, and
    `ConfigError` if it is not a valid path.
    """
    shown = one_line(spelling, 200)
    if (
        not spelling.strip()
        or "\0" in spelling
        or len(spelling) > MAX_PATH_CHARS
        or well_formed(spelling) != spelling
    ):
        raise ConfigError(
            f"`{shown}` is not a path: write one from the root, of up to {MAX_PATH_CHARS} characters"
        )
    if "\\" in spelling and not os.path.lexists(root / spelling):
        spelling = spelling.replace("\\", "/")
    if spelling.startswith("~/"):
        raise OutsideTheRoot(f"{shown} is not a path from the root, {root}")
    if not ignores_case(root) and _is_normalised(root, spelling):
        return spelling
    path = Path(os.path.realpath(root / _unicode_form_on_disk(root, spelling)))
    if ignores_case(root):
        start = root if path.is_relative_to(root) else Path("/")  # the root itself may be spelled otherwise
        path = as_on_disk(start, path.relative_to(start))
    if not path.is_relative_to(root):
        raise OutsideTheRoot(f"{shown} is outside the root, {root}")
    if len(bytes(path)) > PATH_BYTES or any(len(os.fsencode(name)) > NAME_BYTES for name in path.parts):
        raise ConfigError(
            f"`{shown}` is too long: a name has at most {NAME_BYTES} bytes, and a full path {PATH_BYTES}"
        )
    return well_formed(path.relative_to(root).as_posix())


def _is_normalised(root: Path, spelling: str) -> bool:
    """Return whether the path is already normalised: ASCII, with no `.`, `..` or symlink.

    Most paths are, and this check is faster than `realpath`, which also examines the folders above the root.
    """
    names = spelling.split("/")
    if not spelling.isascii() or not {"", ".", ".."}.isdisjoint(names):
        return False
    place = str(root)
    for name in names:
        try:
            if stat.S_ISLNK(os.lstat(place := f"{place}/{name}").st_mode):
                return False
        except OSError as error:
            return isinstance(error, FileNotFoundError)
    return True


def _unicode_form_on_disk(root: Path, spelling: str) -> str:
    """Return the path in the Unicode form in which it exists on disk, or else in the composed form.

    An accented letter can be one code point or two.
    """
    if spelling.isascii():
        return spelling
    place = root
    for name in Path(spelling).parts:
        forms = [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
        place /= next((form for form in forms if os.path.lexists(place / form)), forms[1])
    return str(place)
