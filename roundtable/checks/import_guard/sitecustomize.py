"""Makes every Python under a test command import the workspace's code, and never the checkout's.

An editable install points at the user's checkout, so tests in a worktree would pass or fail by code that
the engineer never touched. Python imports this file at start-up, from PYTHONPATH. It runs on the project's
interpreter, which may be old: keep it to the standard library of 3.7.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

CHECKOUT = os.environ.get("ROUNDTABLE_CHECKOUT", "")
WORKSPACE = os.environ.get("ROUNDTABLE_WORKSPACE", "")
HOOKS = os.environ.get("ROUNDTABLE_HOOKS", "")  # our pytest plugin, which may be kept in the checkout
SOURCE_ROOT = os.environ.get("ROUNDTABLE_SOURCE_ROOT", "")
CHANGED_PACKAGES = os.environ.get("ROUNDTABLE_CHANGED_PACKAGES", "").split(os.pathsep)


def is_inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


def workspace_counterpart(path: str) -> str | None:
    """Return the workspace's version of a source path in the checkout, or None for any other path."""
    if is_installed(path):
        return None
    path = os.path.realpath(path)
    if not is_inside(path, CHECKOUT) or is_inside(path, WORKSPACE) or (HOOKS and is_inside(path, HOOKS)):
        return None
    for prefix in map(os.path.realpath, (sys.prefix, sys.base_prefix)):
        if is_inside(path, prefix) and not is_inside(CHECKOUT, prefix):  # an environment kept in the checkout
            return None
    return WORKSPACE + path[len(CHECKOUT) :]


class WorkspaceFinder:
    """An import hook that redirects the checkout's modules to the workspace.

    Changing sys.path is not enough, because some editable installs use an import hook of their own.
    """

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = (
            finder for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :] if hasattr(finder, "find_spec")
        )
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if path is None and spec and is_installed(spec.origin or ""):  # a plain install, from any layout
            folders = [os.path.dirname(each) for each in CHANGED_PACKAGES if os.path.basename(each) == name]
            return PathFinder.find_spec(name, folders) or spec
        ours = workspace_counterpart(spec.origin) if spec and spec.origin and spec.has_location else None
        if ours is None:
            return spec
        if not os.path.exists(ours):
            raise ModuleNotFoundError(
                f"No module named {name!r} in Roundtable's workspace. The checkout's copy is not used: "
                "commit it, list it in copy_files, or build it in setup_command",
                name=name,
            )
        return importlib.util.spec_from_file_location(name, ours)


def guard() -> None:
    """Redirect sys.path from the checkout to the workspace, and install the import hook."""
    sys.path[:] = [(entry and workspace_counterpart(entry)) or entry for entry in sys.path]
    # Ahead of a plain install of the project too, and behind the standard library.
    installs = next((index for index, entry in enumerate(sys.path) if is_installed(entry)), len(sys.path))
    sys.path.insert(installs, SOURCE_ROOT)
    sys.meta_path.insert(0, WorkspaceFinder)


def run_shadowed_sitecustomize() -> None:
    """Run the environment's own sitecustomize module, if it has one that this file hides."""
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    run_shadowed_sitecustomize()
    if CHECKOUT:
        guard()
