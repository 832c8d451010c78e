"""The kinds of run. To add one, write its package and register it in `KINDS`.

A kind's package has these modules. Each is imported only by the process that needs it.

    runner     `RUNNER`, a subclass of `base.runner.Runner`, which does the run
    commands   `COMMANDS`, the writes to the store that only this kind makes (it may be empty)
    summary    `summarize(db, folder, run)`, which returns the run's `base.summary.RunSummary`
    cleanup    `clean(folder, run, root, env)`, which removes the workspaces that the run has left
"""

import importlib
from types import ModuleType
from typing import Literal

KINDS = {
    "pipeline": "roundtable.workflows.pipeline",
    "debate": "roundtable.workflows.debate",
    "team": "roundtable.workflows.team",
    "table": "roundtable.workflows.table",
}

Part = Literal["runner", "commands", "summary", "cleanup"]


def module_name(kind: str, part: Part) -> str:
    return f"{KINDS[kind]}.{part}"


def load(kind: str, part: Part) -> ModuleType:
    """Import one module of a kind of run."""
    return importlib.import_module(module_name(kind, part))
