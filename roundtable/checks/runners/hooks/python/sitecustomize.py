"""Adds our hooks to pytest and unittest, in those Python processes of a test command that import them.

Python imports this file at start-up, from PYTHONPATH. Naming the plugin in the command's environment instead
would break pytest wherever a script replaces PYTHONPATH.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class ImportWatcher:
    """An import hook that acts when a test runner is imported, and leaves the importing to the others."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "_pytest" and "roundtable_pytest" not in os.environ.get("PYTEST_PLUGINS", ""):
            plugins = filter(None, (os.environ.get("PYTEST_PLUGINS"), "roundtable_pytest"))
            os.environ["PYTEST_PLUGINS"] = ",".join(plugins)
        spec = PathFinder.find_spec(name, path) if name == "unittest.runner" else None
        if not spec:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            load("roundtable_unittest", [FOLDER]).record_runs_of(module.TextTestRunner)

        loader.exec_module = execute_and_patch
        return spec


def load(name: str, folders: list[str]) -> Any:
    """Run a module from one of these folders and return it, or None if there is none."""
    spec = PathFinder.find_spec(name, folders)
    if not (spec and spec.loader):
        return None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


FOLDER = os.path.dirname(__file__)

if __name__ == "sitecustomize":
    # Run the environment's own sitecustomize, which this file hides.
    load("sitecustomize", sys.path[sys.path.index(FOLDER) + 1 :])
    sys.meta_path.insert(0, ImportWatcher)
