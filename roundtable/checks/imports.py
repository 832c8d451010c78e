"""Setting up `import_guard/sitecustomize.py`, so that tests run the workspace's code as it is now."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from roundtable.workspace.tree import WorkingTree

GUARD = str(Path(__file__).with_name("import_guard"))
GUARD_VARIABLE = "ROUNDTABLE_GUARD"  # holds that folder, which differs between machines
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_IGNORES_PYTHONPATH = re.compile(r"\bpython[\d.]*\s+(-[A-Za-z]+\s+)*?-[bBdOqsSuv]*[IE]|\benv\s+-i\b")


def bypasses_import_guard(command: str) -> bool:
    """Return whether a command ignores PYTHONPATH, as `python -I` and `env -i` do."""
    return bool(_IGNORES_PYTHONPATH.search(command))


def guarded_command(command: str) -> str:
    """Return the command with the import guard's folder added to any PYTHONPATH that it sets."""
    return re.sub(r"(?<=\bPYTHONPATH=)", f'"${GUARD_VARIABLE}"{os.pathsep}', command)


def guard_variables(
    env: Mapping[str, str], checkout: Path, tree: WorkingTree, packages: Sequence[str]
) -> dict[str, str]:
    """Return the environment variables that turn on the import guard and configure it."""
    source = tree.folder / "src"
    has_src_layout = source.is_dir() and not (source / "__init__.py").exists()
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, (GUARD, env.get("PYTHONPATH")))),
        "ROUNDTABLE_CHECKOUT": str(checkout),
        "ROUNDTABLE_WORKSPACE": str(tree.git.cwd),
        "ROUNDTABLE_SOURCE_ROOT": str(source if has_src_layout else tree.folder),
        "ROUNDTABLE_CHANGED_PACKAGES": os.pathsep.join(packages),
    }


def changed_packages(tree: WorkingTree, since: str) -> list[str]:
    """Return the folder of the outermost Python package around each changed file."""
    changed = tree.git.records("diff-tree", "-r", "--name-only", since, tree.commit)
    return [str(package) for package in _packages_around(tree, changed)]


def project_packages(tree: WorkingTree) -> list[str]:
    """Return the folders of the packages that the repository's projects install. An agent may edit any."""
    packages = _packages_around(tree, tree.git.records("ls-files", "--", "*/__init__.py"))
    return [
        str(package)
        for package in packages
        if any((above / name).exists() for above in package.parents[:2] for name in _MANIFESTS)
    ]


def _packages_around(tree: WorkingTree, paths: Iterable[str]) -> list[Path]:
    packages = set()
    for path in paths:
        folders = (tree.git.cwd / folder for folder in reversed(PurePosixPath(path).parents[:-1]))
        packages.add(next((folder for folder in folders if (folder / "__init__.py").exists()), None))
    return sorted(filter(None, packages))
