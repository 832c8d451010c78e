"""The default page, for a kind of run with no page of its own: summary, steps and model calls."""

from collections.abc import Mapping

from roundtable.journal.records import Run
from roundtable.reports.html.model import ReportModel, activities, call_entries
from roundtable.views.runs import run_summary
from roundtable.views.steps import run_progress
from roundtable.views.store import Store


def build(store: Store, run: Run, env: Mapping[str, str]) -> ReportModel:
    progress, summary = run_progress(store, run), run_summary(store, run)
    transcript = call_entries(store, progress)
    return ReportModel(
        template="generic.html",
        template_values={"summary": summary},
        progress=progress,
        title=progress.run.title,
        outcome=summary.status,
        reason="",
        transcript=transcript,
        activities=activities(progress, transcript, progress.steps),
    )
