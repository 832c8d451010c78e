"""Setting up `import_guard/sitecustomize.py`, so that tests run the workspace's code as it is now."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from roundtable.workspace.tree import WorkingTree

GUARD = str(Path(__file__).with_name("import_guard"))
_IGNORES_PYTHONPATH = re.compile(r"\bpython[\d.]*\s+(-[A-Za-z]+\s+)*?-[bBdOqsSuv]*[IE]|\benv\s+-i\b")


def bypasses_import_guard(command: str) -> bool:
    """Return whether a command ignores PYTHONPATH, as `python -I` and `env -i` do."""
    return bool(_IGNORES_PYTHONPATH.search(command))


def guarded_command(command: str) -> str:
    """Return the command with the import guard's folder added to any PYTHONPATH that it sets."""
    return re.sub(r"(?<=\bPYTHONPATH=)", lambda _: shlex.quote(GUARD) + os.pathsep, command)


def guard_variables(env: Mapping[str, str], checkout: Path, tree: WorkingTree, since: str) -> dict[str, str]:
    """Return the environment variables that turn on the import guard and configure it."""
    source = tree.folder / "src"
    has_src_layout = source.is_dir() and not (source / "__init__.py").exists()
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, (GUARD, env.get("PYTHONPATH")))),
        "ROUNDTABLE_CHECKOUT": str(checkout),
        "ROUNDTABLE_WORKSPACE": str(tree.git.cwd),
        "ROUNDTABLE_SOURCE_ROOT": str(source if has_src_layout else tree.folder),
        "ROUNDTABLE_CHANGED_PACKAGES": os.pathsep.join(_changed_packages(tree, since)),
    }


def _changed_packages(tree: WorkingTree, since: str) -> list[str]:
    """Return the folder of the outermost Python package around each changed file."""
    packages = set()
    for path in tree.git.records("diff-tree", "-r", "--name-only", since, tree.commit):
        folders = (tree.git.cwd / folder for folder in reversed(PurePosixPath(path).parents[:-1]))
        packages.add(next((str(folder) for folder in folders if (folder / "__init__.py").exists()), ""))
    return sorted(packages - {""})
