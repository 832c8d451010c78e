"""The Markdown report of a debate."""

from roundtable.journal.records import Run
from roundtable.reports.templates import REPORTS
from roundtable.views.debates import debate_view, messages
from roundtable.views.store import Store


def markdown(store: Store, run: Run) -> str:
    return REPORTS.text("debate.md", debate=debate_view(store, run), messages=messages(store, run.id))
