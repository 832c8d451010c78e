"""A pipeline's story. Its facts are stored when it ends, so its tests and diff are read from its steps."""

from collections.abc import Mapping

from roundtable.checks.suite import SuiteRun
from roundtable.core.errors import GitError
from roundtable.journal.records import Run, title
from roundtable.reports.html.model import Patch, ReportModel, RunUsage, entry_for
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.pipelines import pipeline_view
from roundtable.views.store import Store
from roundtable.workflows.pipeline import delivery
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workspace import branch

_UNFINISHED = {
    "running": "This is the run so far.",
    "interrupted": "It was stopped before its verdict, and can be resumed.",
    "halted": "It was stopped at a limit, and can be resumed.",
}


def story(folder: ProjectFolder, run: Run, env: Mapping[str, str]) -> ReportModel:
    facts = Facts.model_validate(run.facts)
    with Reader(folder.database).snapshot() as db:
        ledger = RunUsage.read(db, folder, run)
        transcript = [entry_for(db, at, call, title(call.name)) for at, call in enumerate(ledger.calls, 1)]
    own_work = [ledger.activity(step, title(step.name)) for step in ledger.steps if not step.seat]
    suites = [
        (step.name, SuiteRun.model_validate(step.result)) for step in ledger.results_of("baseline", "test")
    ]
    patches, workspace = _patches(ledger, facts, env), facts.workspace
    places = {workspace.path: "<workspace>", workspace.source.checkout: "<repo>"}
    why = pipeline_view(Store(folder), run).why_it_succeeded
    verdict = f"{why}." if run.status == "succeeded" else _UNFINISHED.get(run.status, "")
    return ReportModel(
        ledger,
        title=facts.objective,
        outcome=run.status,
        verdict=verdict[:1].upper() + verdict[1:],
        problems=facts.problems,
        transcript=transcript,
        activities=ledger.activities(transcript) + own_work,
        particulars={"facts": facts, "suites": suites, "is_diff_lost": patches is None},
        patches=patches or [],
        places={path: name for path, name in places.items() if path},
    )


def _patches(ledger: RunUsage, facts: Facts, env: Mapping[str, str]) -> list[Patch] | None:
    """None if git no longer has the commits."""
    commits = [step.result["id"] for step in ledger.results_of("start", delivery.STEP)]
    if len(commits) < 2 or commits[0] == commits[-1]:
        return []
    git = facts.workspace.model_copy(update={"env": dict(env)}).objects
    try:
        return [Patch(branch.diff(git, commits[0], commits[-1]))]
    except (GitError, OSError):
        return None
