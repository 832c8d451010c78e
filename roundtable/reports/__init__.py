"""Reports of a run, in Markdown and as one HTML page. A report shows views, so it can be made at any time.

A kind of run with a Markdown report of its own has a module here, with `markdown(store, run)`.
Any other kind gets `generic`.
"""

import importlib
from types import ModuleType

from roundtable.core.escape import escape_controls
from roundtable.core.files import write_atomically
from roundtable.journal.records import Run
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.store import Store

_KINDS_WITH_MODULE = ("pipeline", "team", "debate", "table", "review")
_KINDS_WITH_BRANCH = ("pipeline", "team")  # their modules also have `pull_request(store, run)`
_KINDS_WITHOUT_FILES = ("debate", "table")


def markdown_report(store: Store, run: Run) -> str:
    """Return the Markdown report of a run of any kind."""
    text = escape_controls(_module_for(run).markdown(store, run))
    return f"{text.rstrip()}\n\n{run.pruned_note}\n" if run.pruned_note else text


def pull_request_text(store: Store, run: Run) -> str | None:
    """Return the text of a pull request for the run's branch, or None if it has no branch."""
    text = _module_for(run).pull_request(store, run) if run.kind in _KINDS_WITH_BRANCH else None
    # The text will be published, so it does not say where the project's folder is on this machine.
    return text and escape_controls(text.replace(str(store.folder.path), store.folder.path.name))


def write_report(folder: ProjectFolder, reader: Reader, run: Run) -> None:
    """Write the files that the run leaves in its folder: report.md and, for its branch, pull-request.md.

    `run` may have a final status that is not stored yet: the report is written first, so that it exists
    by the time anyone sees that the run has ended.
    """
    if run.kind in _KINDS_WITHOUT_FILES:
        return
    store = Store(folder, reader)
    files = {folder.report(run.id): markdown_report(store, run)}
    if text := pull_request_text(store, run):
        files[folder.pull_request(run.id)] = text
    else:  # if every landing has been rolled back, an earlier file would be wrong
        folder.pull_request(run.id).unlink(missing_ok=True)
    write_atomically(files)


def update_report(store: Store, run: Run) -> None:
    """Write a run's files again after a later change, such as a rollback, if it has written any."""
    if store.folder.report(run.id).exists():
        write_report(store.folder, store.reader, run)


def _module_for(run: Run) -> ModuleType:
    """Return the report module for the run's kind. It is imported late, since it imports its workflow."""
    return importlib.import_module(f"{__name__}.{run.kind if run.kind in _KINDS_WITH_MODULE else 'generic'}")
