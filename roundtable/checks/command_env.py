"""The environment in which the project's code runs: in Roundtable's test runs, and in an agent's shell."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from roundtable.core.folders import remove_tree
from roundtable.sandbox import Access

_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


@dataclass(frozen=True)
class CommandEnv:
    """The variables, interpreter and tools of a command that runs the project's code."""

    variables: Mapping[str, str] = field(repr=False)
    first_on_path: tuple[Path, ...] = ()  # not in `variables`, since only a container knows its PATH
    programs: tuple[str, ...] = ()  # those that bubblewrap must show
    readable: tuple[Path, ...] = ()  # Roundtable's own folders that a sandbox must show
    exported: frozenset[str] = frozenset()  # those of `variables` that are neither basic, declared nor ours

    def added_to(self, access: Access) -> Access:
        """Return a sandbox's access, with what commands in this environment need."""
        return replace(
            access,
            readable=(*access.readable, *self.readable),
            project_programs=self.programs,
            project_env=self.variables,
        )

    def path_before(self, rest: str) -> str:
        """Return shell code that sets PATH to `first_on_path`, followed by the shell word `rest`."""
        folders = [shlex.quote(str(folder)) for folder in self.first_on_path]
        return f"export PATH={os.pathsep.join([*folders, rest])}; "


def write_python_launchers(folder: Path, interpreter: str) -> None:
    """Fill a folder with scripts named `python` and `python3` that start the interpreter.

    Links would not do, because Python finds its virtual environment from the path that it was started by.
    """
    remove_tree(folder)
    folder.mkdir(parents=True)
    for name in {"python", "python3"} - {interpreter}:  # or the script would start itself
        (folder / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(interpreter)} "$@"\n'))
        (folder / name).chmod(0o755)


def tools_beside(interpreter: str) -> tuple[Path, ...]:
    """Return the folder of an interpreter's own tools, such as pytest, if it is in a venv or conda's."""
    folder = Path(interpreter).parent
    is_environment = any(os.path.lexists(folder.parent / mark) for mark in _ENVIRONMENT_MARKS)
    return (folder,) if folder.is_absolute() and is_environment else ()
