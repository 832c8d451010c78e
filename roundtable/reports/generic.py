"""The default Markdown report, for a kind of run with no report of its own: summary and steps."""

from roundtable.core.text import duration
from roundtable.journal.records import Run
from roundtable.reports.templates import REPORTS
from roundtable.views.runs import run_summary, run_view
from roundtable.views.steps import run_steps
from roundtable.views.store import Store


def markdown(store: Store, run: Run) -> str:
    return REPORTS.text(
        "generic.md",
        run=run_view(store, run),
        summary=run_summary(store, run),
        steps=run_steps(store, run.id),
        duration=duration,
    )
