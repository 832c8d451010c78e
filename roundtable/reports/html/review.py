"""The page of a review."""

from collections.abc import Mapping

from roundtable.journal.records import Run
from roundtable.reports.html.model import Patch, ReportModel, activities, call_entries
from roundtable.views.reviews import review_view
from roundtable.views.steps import run_progress
from roundtable.views.store import Store


def build(store: Store, run: Run, env: Mapping[str, str]) -> ReportModel:
    progress, review = run_progress(store, run), review_view(store, run)
    transcript, diff, facts = call_entries(store, progress), review.diff(env), review.facts
    folders = {facts.workspace.path: "<workspace>", facts.workspace.source.checkout: "<repo>"}
    is_finished = run.status == "succeeded"
    return ReportModel(
        template="review.html",
        template_values={"review": review, "facts": facts},
        progress=progress,
        title=facts.goal,
        outcome=("confirmed" if facts.with_status("confirmed") else "reviewed")
        if is_finished
        else run.status,
        reason=f"{review.headline}.",
        transcript=transcript,
        activities=activities(progress, transcript, progress.steps),
        patches=[Patch(diff)] if diff else [],
        folder_names={path: name for path, name in folders.items() if path},
    )
