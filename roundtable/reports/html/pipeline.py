"""The page of a pipeline run."""

from collections.abc import Mapping

from roundtable.journal.records import Run
from roundtable.reports.html.model import Patch, ReportModel, activities, call_entries
from roundtable.views.pipelines import pipeline_commit, pipeline_diff, pipeline_view, suite_results
from roundtable.views.steps import run_progress
from roundtable.views.store import Store

_UNFINISHED = {
    "running": "This is the run so far.",
    "interrupted": "It was stopped before its verdict, and can be resumed.",
    "halted": "It was stopped at a limit, and can be resumed.",
    "waiting": "Nothing is built until the plan is accepted.",
}


def build(store: Store, run: Run, env: Mapping[str, str]) -> ReportModel:
    progress, pipeline = run_progress(store, run), pipeline_view(store, run)
    transcript, diff = call_entries(store, progress), pipeline_diff(store, pipeline, env)
    facts, suites = pipeline.facts, suite_results(store, run.id)
    folders = {facts.workspace.path: "<workspace>", facts.workspace.source.checkout: "<repo>"}
    verdict = pipeline.verdict
    reason = f"{verdict.reason}." if verdict.is_complete else _UNFINISHED.get(run.status, "")
    return ReportModel(
        template="pipeline.html",
        template_values={
            "facts": facts,
            "commit": pipeline_commit(store, pipeline),
            "comparison": pipeline.comparison,
            "suites": suites,
            "is_diff_lost": diff is None,
        },
        progress=progress,
        title=facts.objective,
        outcome=run.status,
        reason=reason[:1].upper() + reason[1:],
        verdict=verdict,
        transcript=transcript,
        activities=activities(progress, transcript, progress.steps),
        patches=[Patch(diff)] if diff else [],
        folder_names={path: name for path, name in folders.items() if path},
    )
