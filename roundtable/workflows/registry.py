"""The kinds of run. To add one, write its package and register it in `KINDS`.

A kind's package has these modules. Each is imported only by the process that needs it.

    runner     `RUNNER`, a subclass of `base.runner.Runner`, which carries out the run
    summary    `summarize(db, folder, run)`, which returns the run's `base.summary.RunSummary`
    commands   `COMMANDS`, if the kind has writes of its own; their `kind` starts with its name and a dot
    cleanup    `clean(folder, run, root, env)`, if the kind leaves workspaces behind
    follow_up  the functions of `base.follow_up.FollowUpRules`, if `continue` and `plan` work on the kind
"""

import importlib
import importlib.util
from dataclasses import dataclass
from types import ModuleType
from typing import Literal


@dataclass(frozen=True)
class RunKind:
    """Where a kind of run is implemented, and which actors it needs beside its runner and the writer."""

    package: str
    has_seats: bool = True
    runs_at_root: bool = True  # and not from a project file, so a daemon may start it
    uses_table: bool = False  # the claim manager, the session registry and the integrator
    # If no command follows the run, its runner holds the run's lock, so that no command can take it over.
    locks_itself: bool = False


KINDS = {
    "pipeline": RunKind("roundtable.workflows.pipeline", runs_at_root=False, locks_itself=True),
    "debate": RunKind("roundtable.workflows.debate"),
    "team": RunKind("roundtable.workflows.team", uses_table=True),
    "review": RunKind("roundtable.workflows.review", runs_at_root=False, locks_itself=True),
    "table": RunKind("roundtable.workflows.table", has_seats=False),
}

Part = Literal["runner", "summary", "commands", "cleanup", "follow_up"]


def module_name(kind: str, part: Part) -> str:
    return f"{KINDS[kind].package}.{part}"


def has(kind: str, part: Part) -> bool:
    """Return whether `kind` is a kind of run and has this module."""
    return kind in KINDS and importlib.util.find_spec(module_name(kind, part)) is not None


def load(kind: str, part: Part) -> ModuleType:
    """Import one module of a kind of run."""
    return importlib.import_module(module_name(kind, part))
