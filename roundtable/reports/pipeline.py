"""The Markdown report of a pipeline run."""

from roundtable.core.text import duration
from roundtable.journal.budget import dollars
from roundtable.journal.records import Run
from roundtable.reports.templates import REPORTS
from roundtable.views.pipelines import pipeline_view
from roundtable.views.steps import run_steps
from roundtable.views.store import Store


def markdown(store: Store, run: Run) -> str:
    pipeline = pipeline_view(store, run)
    return REPORTS.text(
        "pipeline.md",
        run=pipeline.run,
        facts=pipeline.facts,
        calls=[step for step in run_steps(store, run.id) if step.seat],
        commands=pipeline.branch_commands(),
        changes=pipeline.change_size,
        dollars=dollars,
        duration=duration,
    )
