"""The Markdown report of a table run that has no team."""

from roundtable.journal.records import Run
from roundtable.reports.templates import REPORTS
from roundtable.views.runs import run_summary, run_verdict, run_view
from roundtable.views.store import Store
from roundtable.views.tasks import tasks_of_run


def markdown(store: Store, run: Run) -> str:
    summary, verdict = run_summary(store, run), run_verdict(store, run)
    tasks = tasks_of_run(store, run.id)
    return REPORTS.text("table.md", run=run_view(store, run), summary=summary, verdict=verdict, tasks=tasks)
