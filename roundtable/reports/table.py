"""The Markdown report of a table run that has no team."""

from roundtable.journal.records import Run
from roundtable.reports.templates import REPORTS
from roundtable.views.runs import run_summary
from roundtable.views.store import Store
from roundtable.views.tasks import tasks_of_run


def markdown(store: Store, run: Run) -> str:
    return REPORTS.text("table.md", summary=run_summary(store, run), tasks=tasks_of_run(store, run.id))
