"""Runs of every kind. Nothing here imports a kind's package until a run of that kind is summarized."""

from dataclasses import dataclass
from pathlib import Path

from roundtable.journal.history import runs_in
from roundtable.journal.records import Run, RunStatus
from roundtable.views.spend import RunSpend, run_spend
from roundtable.views.store import Store
from roundtable.workflows import registry
from roundtable.workflows.base.summary import RunSummary


@dataclass(frozen=True)
class RunView:
    """What every kind of run has. It costs the same few queries however large the run is."""

    id: str
    kind: str
    status: RunStatus
    goal: str  # empty for a kind of run that has none
    is_blocked: bool  # it failed because no task could go on
    problems: list[str]
    halted_by: str | None  # a key of `budget`, or "usage_limit"
    branch: str | None  # a team's is named before it exists
    report: Path | None
    created_at: float
    spend: RunSpend

    @property
    def cap_to_raise(self) -> str | None:
        """The key of `budget` that must be raised before the run can go on."""
        return None if self.halted_by == "usage_limit" else self.halted_by


def run_view(store: Store, run: Run, as_of: float | None = None) -> RunView:
    report = store.folder.report(run.id)
    return RunView(
        id=run.id,
        kind=run.kind,
        status=run.status,
        goal=run.facts.get("goal") or "",
        is_blocked=bool(run.facts.get("blocked")),
        problems=run.facts.get("problems", []),
        halted_by=run.halted_by,
        branch=run.facts.get("branch"),
        report=report if report.exists() else None,
        created_at=run.created_at,
        spend=run_spend(store, run, as_of),
    )


def run_summary(store: Store, run: Run) -> RunSummary:
    """Return the summary that the run's kind gives."""
    with store.snapshot() as db:
        summary: RunSummary = registry.load(run.kind, "summary").summarize(db, store.folder, run)
    return summary


def run_history(store: Store) -> list[tuple[RunView, RunSummary]]:
    """Return every run with its summary, newest first."""
    return [(run_view(store, run), run_summary(store, run)) for run in runs_in(store.folder)]
