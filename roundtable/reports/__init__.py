"""Reports of a run, in Markdown and as one HTML page. A report shows views, so it can be made at any time.

A kind of run with a Markdown report of its own has a module here, with `markdown(store, run)`.
Any other kind gets `generic`.
"""

import importlib
from types import ModuleType

from roundtable.core.files import write_atomically
from roundtable.journal.records import Run
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.store import Store

_WITH_THEIR_OWN = ("pipeline", "team", "debate", "table")
_LEAVING_NO_FILES = ("debate", "table")


def markdown_report(store: Store, run: Run) -> str:
    """Return the Markdown report of a run of any kind."""
    text: str = _module_for(run).markdown(store, run)
    return text


def write_report(folder: ProjectFolder, reader: Reader, run: Run) -> None:
    """Write the files that the run leaves in its folder: report.md and, for a team, pull-request.md.

    `run` may hold an ending that is not stored yet, because whoever sees the ending reads the report.
    """
    store = Store(folder, reader)
    if run.kind == "team":
        _module_for(run).write_files(store, run)
    elif run.kind not in _LEAVING_NO_FILES:
        write_atomically({folder.report(run.id): markdown_report(store, run)})


def update_report(store: Store, run: Run) -> None:
    """Write a run's files again after a later change, such as a rollback, if it has written any."""
    if store.folder.report(run.id).exists():
        write_report(store.folder, store.reader, run)


def _module_for(run: Run) -> ModuleType:
    """Import only the report of this kind, since each imports its workflow."""
    return importlib.import_module(f"{__name__}.{run.kind if run.kind in _WITH_THEIR_OWN else 'generic'}")
