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

_KINDS_WITH_MODULE = ("pipeline", "team", "debate", "table")
_KINDS_WITHOUT_FILES = ("debate", "table")


def markdown_report(store: Store, run: Run) -> str:
    """Return the Markdown report of a run of any kind."""
    text: str = _module_for(run).markdown(store, run)
    return text


def write_report(folder: ProjectFolder, reader: Reader, run: Run) -> None:
    """Write the files that the run leaves in its folder: report.md and, for a team, pull-request.md.

    `run` may have a final status that is not stored yet: the report is written first, so that it exists
    by the time anyone sees that the run has ended.
    """
    store = Store(folder, reader)
    if run.kind == "team":
        _module_for(run).write_files(store, run)
    elif run.kind not in _KINDS_WITHOUT_FILES:
        write_atomically({folder.report(run.id): markdown_report(store, run)})


def update_report(store: Store, run: Run) -> None:
    """Write a run's files again after a later change, such as a rollback, if it has written any."""
    if store.folder.report(run.id).exists():
        write_report(store.folder, store.reader, run)


def _module_for(run: Run) -> ModuleType:
    """Return the report module for the run's kind. It is imported late, since it imports its workflow."""
    return importlib.import_module(f"{__name__}.{run.kind if run.kind in _KINDS_WITH_MODULE else 'generic'}")
