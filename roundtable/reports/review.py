"""The Markdown report of a review."""

from roundtable.journal.records import Run
from roundtable.reports.templates import REPORTS
from roundtable.views.reviews import review_view
from roundtable.views.store import Store


def markdown(store: Store, run: Run) -> str:
    review = review_view(store, run)
    return REPORTS.text("review.md", review=review, run=review.run, facts=review.facts)
