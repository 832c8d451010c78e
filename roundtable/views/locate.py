"""Finding a repository's root, and a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.journal.history import named_run, runs_in
from roundtable.journal.records import Run
from roundtable.views.store import Store


@dataclass(frozen=True)
class FoundRun:
    """A run, with the store that holds it and what it was started from."""

    store: Store
    run: Run
    root: Root
    project_file: Path | None = None  # None for a run in the root's store


def find_run(root: Root, env: Mapping[str, str], run_id: str | None) -> FoundRun:
    """Return the run with this id, or else the repository's newest pipeline or team run."""
    if run_id:
        return FoundRun(Store.of(root), named_run(root.folder, run_id), root)
    if run := next((each for each in runs_in(root.folder) if each.kind in ("pipeline", "team")), None):
        return FoundRun(Store.of(root), run, root)
    raise ConfigError(f"{root.path} has no runs yet", fix='start one with `roundtable do "TASK"`')
