"""Finding the host files that bubblewrap must expose for a program to start, and no others."""

import contextlib
import os
import shutil
from pathlib import Path

from roundtable.sandbox.socket_dir import is_within

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")))
# The parts of a prefix such as ~/.local that are exposed. `share` and `etc` are not: they can hold logins.
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_MAX_LINKS = 40


class Installations:
    """Collects the paths (`exposed`) and symlinks (`links`) that some programs need in order to run.

    Nothing in `job_paths` is followed, because a job could plant a link there to any file that it wants to
    see. No folder that contains one of the `private` paths is exposed.
    """

    def __init__(self, search_path: str, job_paths: tuple[Path, ...], private: tuple[Path, ...]) -> None:
        self._job_paths, self._private = job_paths, private
        folders = [Path(folder) for folder in search_path.split(os.pathsep)]
        self._search = [each for each in folders if each.is_absolute() and not self._belongs_to_job(each)]
        self._seen: set[Path] = set()
        self.exposed: set[Path] = set()
        self.links: dict[Path, Path] = {}

    def add_system_links(self) -> None:
        """Add the symlinks on PATH that lead into system folders, which are exposed anyway."""
        for folder in (each for each in self._search if not is_within(each, SYSTEM)):
            with contextlib.suppress(OSError):
                for path in filter(Path.is_symlink, folder.iterdir()):
                    if is_within(target := folder / path.readlink(), SYSTEM):
                        self.links[path] = target

    def add(self, program: str) -> None:
        """Add a program, by name or path, with its symlinks, its installation and its interpreter."""
        if "/" not in program:
            program = shutil.which(program, path=os.pathsep.join(map(str, self._search))) or ""
        path = Path(program)
        if not path.is_absolute() or path in self._seen:
            return
        self._seen.add(path)
        for _ in range(_MAX_LINKS):
            if self._belongs_to_job(path) or not os.path.isfile(path):  # noqa: PTH113
                return
            self._add_installation_of(path)
            if not path.is_symlink():
                self.expose(path)
                self.add(_interpreter_of(path))
                return
            target = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
            self.links[path], path = target, target

    def _add_installation_of(self, path: Path) -> None:
        """Expose the node_modules folder, Python environment or Node installation that holds a program."""
        prefix = path.parent.parent
        if is_within(path, SYSTEM):
            return
        if "node_modules" in path.parts:  # the outermost, since a package's dependencies lie beside it
            self.expose(Path(*path.parts[: path.parts.index("node_modules") + 1]))
        elif (prefix / "pyvenv.cfg").is_file() or (
            path.name.startswith("python") and any(prefix.glob("lib/python3*/os.py"))
        ):
            for part in _PREFIX_PARTS:
                self.expose(prefix / part)
            if not path.name.startswith("python"):
                self.add(str(path.with_name("python")))
        elif path.name == "node" and (prefix / "include/node").is_dir():
            self.expose(path.parent)
            self.expose(prefix / "lib/node_modules")

    def expose(self, path: Path) -> None:
        """Expose a file or a whole folder, unless it contains a private path."""
        if os.path.exists(path) and not self.contains_private_path(path) and not is_within(path, SYSTEM):  # noqa: PTH110
            self.exposed.add(path)

    def contains_private_path(self, path: Path) -> bool:
        """Return whether `path` is one of the private paths, or a folder above one."""
        return any(place.resolve().is_relative_to(path.resolve()) for place in self._private)

    def _belongs_to_job(self, path: Path) -> bool:
        real = Path(os.path.realpath(path.parent), path.name)
        return is_within(path, self._job_paths) or is_within(real, self._job_paths)


def _interpreter_of(script: Path) -> str:
    """Return the interpreter named by a script's `#!` line, or an empty string if there is none."""
    try:
        with script.open("rb") as file:
            first = file.readline(256)
    except OSError:
        return ""
    words = os.fsdecode(first[2:]).split() if first.startswith(b"#!") else []
    named = (word for word in words if Path(word).name != "env" and word[0] != "-" and "=" not in word)
    return next(named, "")
