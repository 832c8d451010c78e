"""The Markdown report of a pipeline run, and the text of a pull request for its branch."""

from roundtable.core.text import duration
from roundtable.journal.budget import dollars
from roundtable.journal.records import Run
from roundtable.reports.templates import REPORTS
from roundtable.views.pipelines import pipeline_commit, pipeline_view
from roundtable.views.pull_requests import as_published
from roundtable.views.steps import run_steps
from roundtable.views.store import Store


def markdown(store: Store, run: Run) -> str:
    pipeline = pipeline_view(store, run)
    return REPORTS.text(
        "pipeline.md",
        run=pipeline.run,
        facts=pipeline.facts,
        verdict=pipeline.verdict,
        commit=pipeline_commit(store, pipeline),
        comparison=pipeline.comparison,
        calls=[step for step in run_steps(store, run.id) if step.seat],
        commands=pipeline.branch_commands(),
        dollars=dollars,
        duration=duration,
    )


def pull_request(store: Store, run: Run) -> str | None:
    pipeline = pipeline_view(store, run)
    if not pipeline.facts.branch:
        return None
    requirements = as_published(store, run, pipeline.facts.requirements)
    return REPORTS.text(
        "pipeline_pull_request.md",
        run=pipeline.run,
        facts=pipeline.facts.model_copy(update={"requirements": requirements}),
        verdict=pipeline.verdict,
        commit=pipeline_commit(store, pipeline),
    )
