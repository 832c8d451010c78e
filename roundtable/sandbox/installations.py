"""Finding the host files that bubblewrap must expose for a program to start, and no others."""

import contextlib
import os
import shutil
from pathlib import Path

from roundtable.sandbox.boundary import is_within

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")))
# The parts of a prefix such as ~/.local that are exposed. `share` and `etc` are not: they can hold logins.
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_MAX_LINKS = 40
# A script or a Makefile may start any of these, so each one on PATH is shown to the project's commands.
TOOLCHAIN_PROGRAMS = (
    *("python", "python3", "pytest", "uv", "uvx", "poetry", "node", "npm", "npx", "pnpm", "yarn", "bun"),
    *("go", "gofmt", "cargo", "rustc", "rustdoc", "java", "javac", "mvn", "gradle", "make"),
)
# For each toolchain, a glob that identifies its folder, and globs for the parts that are exposed. Settings
# that can hold a login, such as npmrc, pip.conf, settings.xml and gradle.properties, are left out.
_TOOLCHAINS = {
    "include/node": "bin include lib/node_modules",
    "src/runtime": "VERSION go.env api bin lib misc pkg src",
    "lib/rustlib": "bin lib libexec",
    "lib/modules": "release bin conf include jmods lib",  # a JDK
    "jre/lib/rt.jar": "release bin include jre lib",
    "lib/gradle-*.jar": "bin lib",
    "bin/m2.conf": "bin boot lib conf/logging",
    "libexec/*env-exec": "version bin libexec shims *env.d plugins versions/*/bin versions/*/lib "
    "versions/*/include versions/*/pyvenv.cfg",  # pyenv, rbenv and the like
}
_BESIDE_PNPM = ".tools global nodejs"  # where its own installer puts the programs that its script starts


class Installations:
    """Collects the paths (`exposed`) and symlinks (`links`) that some programs need in order to run.

    Nothing in `job_paths` is followed, because a job could plant a link there to any file that it wants to
    see. No folder that contains one of the `private` paths is exposed.
    """

    def __init__(self, job_paths: tuple[Path, ...], private: tuple[Path, ...]) -> None:
        self._job_paths, self._private = job_paths, private
        self._search: list[Path] = []
        self._seen: set[Path] = set()
        self.exposed: set[Path] = set()
        self.links: dict[Path, Path] = {}

    def search_in(self, search_path: str) -> None:
        """Look for programs on this PATH from now on, and add its symlinks that lead into system folders."""
        folders = [Path(folder) for folder in search_path.split(os.pathsep)]
        self._search = [each for each in folders if each.is_absolute() and not self._belongs_to_job(each)]
        self._seen.clear()  # a script's interpreter may be another on this PATH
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
        """Expose the node_modules folder, Python environment or toolchain that holds a program."""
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
        elif path.parent.name in ("bin", "shims"):
            self.add_toolchain(prefix)
        elif path.name == "pnpm":
            for part in _BESIDE_PNPM.split():
                self.expose(path.with_name(part))

    def add_toolchain(self, folder: Path) -> bool:
        """Expose the parts of a toolchain that is installed in a folder. Return whether one is."""
        found = [parts for mark, parts in _TOOLCHAINS.items() if any(folder.glob(mark))]
        for pattern in " ".join(found).split():
            for part in folder.glob(pattern):
                self.expose(part)
        return bool(found)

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
