"""Copying installed files from one workspace to another, with the paths in them corrected.

A virtual environment, an editable install and a package manager's shims all hold the absolute path of their
workspace. A plain copy would therefore run the other workspace's code.
"""

import glob
import mmap
import os
import re
import stat
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from roundtable.core.folders import make_writable, system_program
from roundtable.core.text import one_line
from roundtable.workspace.sanitize import crosses_symlink

# The end of a path that is spelled the same in a URL, in JSON and in a shell script.
_PLAIN_END = re.compile(rb"[\w./-]*\Z")
_MIN_PLAIN_BYTES = 16  # or it could be found by chance
_MAX_SHEBANG_BYTES = 255  # the kernel reads no more
_READ_BYTES = 2**20  # a larger file is mapped


class NotRelocatable(Exception):
    """The files would not work in another workspace. The message says why."""


def copy_contents(original: Path, copy: Path, check: Callable[[], None], hold: Sequence[int] = ()) -> None:
    """Copy all that one folder holds into another, with modes and times, and with no hard link.

    No symlink is followed. `check` is called often, and stops the copy by raising. Raises `OSError`.
    """
    # cp is several times as fast as shutil on many small files, and GNU's makes reflinks where it can.
    argv = [system_program("cp"), "-RPp", f"{original}/.", str(copy)]
    with subprocess.Popen(
        argv, env={}, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, pass_fds=hold
    ) as cp:
        try:
            while (errors := _errors_of(cp)) is None:
                check()
        finally:
            cp.kill()
    if cp.returncode:
        raise OSError(one_line(errors.decode(errors="replace"), 300) or "cp was killed")


def _errors_of(program: subprocess.Popen[bytes]) -> bytes | None:
    """Return a program's stderr, or None if it does not end within a moment."""
    try:
        return program.communicate(timeout=0.1)[1]
    except subprocess.TimeoutExpired:
        return None


def find_references(top: Path, origin: Path) -> list[str]:
    """Return the files and symlinks below `top` that hold the path of the workspace `origin`.

    Raises `NotRelocatable` if `relocate` could not correct one of them.
    """
    _, pattern = _split(origin)
    found = []
    for entry in _files_and_symlinks(str(top)):
        name = entry.path[len(str(top)) + 1 :]
        if entry.is_symlink():
            target = os.readlink(entry)  # noqa: PTH115
            if os.path.normpath(f"{name}/../{target}").split("/")[0] == ".." and target[0] != "/":
                raise NotRelocatable(f"the relative symlink {name} leads out of the workspace")
            if pattern.search(os.fsencode(target)):
                found.append(name)
        # Python corrects a module's own path as it loads the bytecode.
        elif not (name.endswith(".pyc") and "__pycache__/" in name) and _holds(entry.path, name, pattern):
            found.append(name)
    return found


def relocate(top: Path, references: Sequence[str], origin: Path, destination: Path) -> None:
    """Put the path `destination` in place of `origin`, in the files that `find_references` returned."""
    start, pattern = _split(origin)
    end = bytes(destination)[len(start) :]
    if references and not (bytes(destination).startswith(start) and _PLAIN_END.fullmatch(end)):
        raise NotRelocatable(f"the path {destination} would need quoting")
    for name in references:
        path = top / name
        make_writable(str(path.parent))
        is_symlink, mode = path.is_symlink(), stat.S_IMODE(path.lstat().st_mode)
        content = pattern.sub(end, bytes(path.readlink()) if is_symlink else path.read_bytes())
        first_line = content.partition(b"\n")[0]
        if first_line.startswith(b"#!") and end in first_line and len(first_line) > _MAX_SHEBANG_BYTES:
            raise NotRelocatable(f"the first line of {name} would be too long")
        path.unlink()
        if is_symlink:
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(mode)
        if name.endswith(".py"):
            _remove_bytecode(top, path)


def _remove_bytecode(top: Path, module: Path) -> None:
    """Delete a module's bytecode, which Python would trust if its size and whole-second time are the same."""
    if not crosses_symlink(top, cache := module.with_name("__pycache__")):
        for bytecode in cache.glob(f"{glob.escape(module.stem)}.*.pyc"):
            bytecode.unlink()


def _split(origin: Path) -> tuple[bytes, re.Pattern[bytes]]:
    """Return the start of a path, up to its last character that may be quoted, and a pattern for the rest.

    A run's workspaces have the same start, so only the rest is replaced, however the start is spelled.
    """
    plain = _PLAIN_END.search(bytes(origin))
    if not plain or len(plain[0]) < _MIN_PLAIN_BYTES:
        raise NotRelocatable(f"the path {origin} would need quoting")
    return bytes(origin)[: plain.start()], re.compile(re.escape(plain[0]) + rb"(?![\w-]|\.\w)")


def _files_and_symlinks(folder: str) -> Iterator[os.DirEntry[str]]:
    pending = [folder]
    while pending:
        for entry in list(os.scandir(pending.pop())):
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            elif entry.is_symlink() or entry.is_file():
                yield entry


def _holds(path: str, name: str, pattern: re.Pattern[bytes]) -> bool:
    """Return whether a text file has a match. A binary file that has one raises `NotRelocatable`."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        content: bytes | mmap.mmap = file.read(_READ_BYTES)
        if len(content) == _READ_BYTES:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if not pattern.search(content):
        return False
    if content.find(b"\0") >= 0:
        raise NotRelocatable(f"the binary file {name} holds the workspace's path")
    return True
