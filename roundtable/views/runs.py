"""Runs of every kind. Nothing here imports a kind's package until a run of that kind is summarized."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from roundtable.core.text import one_line
from roundtable.journal.budget import Spend, is_a_cap
from roundtable.journal.history import named_run, with_current_status
from roundtable.journal.records import UNFINISHED, Pause, Run, RunStatus, find_run
from roundtable.views.messages import MessageView, message_views
from roundtable.views.spend import RunSpend, run_spend
from roundtable.views.store import MAX_ROWS, Store
from roundtable.views.verdicts import VerdictView
from roundtable.workflows import registry
from roundtable.workflows.base.summary import RunSummary

_ENDED_RUNS_SHOWN = 5


@dataclass(frozen=True)
class RunView:
    """The fields that all kinds of run share. Reading them takes a few queries, however large the run is."""

    id: str
    kind: str
    status: RunStatus
    goal: str  # empty for a kind of run that has none
    is_blocked: bool  # it failed because no task could go on
    problems: list[str]
    halted_by: str | None  # a key of `budget`, or "usage_limit"
    branch: str | None  # a team's branch has its name before it exists in git
    report: Path | None
    created_at: float
    spend: RunSpend
    pauses: list[Pause]  # the outages that it is waiting out now
    messages: list[MessageView]
    pruned_note: str  # empty unless it has been pruned

    @property
    def title(self) -> str:
        return self.goal or self.id

    @property
    def can_be_cancelled(self) -> bool:
        return self.status in (*UNFINISHED, "waiting")

    @property
    def cap_to_raise(self) -> str | None:
        """The key of `budget` to raise before the run can resume, or None if no cap has halted it."""
        return self.halted_by if is_a_cap(self.halted_by) else None


@dataclass(frozen=True)
class RunRow:
    """One run in a list of runs."""

    id: str
    status: str
    branch: str | None
    spent: Spend
    caveats: str  # such as "untested, 2 to look at"; usually empty
    title: str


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
        pauses=run.pauses,
        messages=message_views(store, run),
        pruned_note=run.pruned_note,
    )


def run_summary(store: Store, run: Run) -> RunSummary:
    """Return the run's summary, made by the `summary` module of its kind of workflow."""
    with store.snapshot() as db:
        summary: RunSummary = registry.load(run.kind, "summary").summarize(db, store.folder, run)
    return summary


def run_verdict(store: Store, run: Run) -> VerdictView | None:
    """Return the run's verdict, or None for a kind of run that changes no code. It reads every task."""
    if run.is_at_a_table:
        from roundtable.views.teams import team_view

        return team_view(store, run).verdict
    if run.kind == "pipeline":
        from roundtable.views.pipelines import pipeline_view

        return pipeline_view(store, run).verdict
    return None


def run_headline(store: Store, run: Run) -> str:
    """Return a run's result in one line: its verdict or a review's findings. Other kinds give ""."""
    if run.kind == "review":
        from roundtable.views.reviews import review_view

        return review_view(store, run).headline
    return verdict.headline if (verdict := run_verdict(store, run)) else ""


class VerdictCache:
    """The verdicts of runs, for a live screen. Each is read again only after a new event of its run."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, tuple[int, VerdictView | None]] = {}

    def get(self, run_id: str) -> VerdictView | None:
        with self._store.snapshot() as db:
            (last_event,) = db.execute("SELECT max(id) FROM events WHERE run_id = ?", (run_id,)).fetchone()
            if run_id not in self._known or self._known[run_id][0] != last_event:
                verdicts = (run_verdict(self._store, run) for run in runs_with_ids(self._store, [run_id]))
                self._known[run_id] = last_event, next(verdicts, None)
        return self._known[run_id][1]


def run_title(run: Run) -> str:
    """Return what a pipeline or a table run was asked to do, or "" for another kind."""
    title: str = run.facts.get("goal") or run.facts.get("objective") or ""
    return title


def run_row(store: Store, run: Run) -> RunRow:
    """Return a run's row in a list of runs. Unlike a summary, it reads no debate's transcript."""
    view = run_view(store, run)
    # A table run is "active", not "running", and a team's branch exists only once something has landed.
    source = run_summary(store, run) if run.is_at_a_table else view
    caveats = verdict.caveats if (verdict := run_verdict(store, run)) else ""
    status = source.status
    if run.kind == "review" and run.status == "succeeded":
        caveats = run_headline(store, run).lower()
    if run.pauses:
        status, caveats = "paused", one_line(run.pauses[0].text)
    if run.pruned_at:
        caveats = ", ".join(filter(None, [caveats, "pruned"]))
    return RunRow(run.id, status, source.branch, view.spend.total, caveats, one_line(run_title(run), 40))


def runs_with_ids(store: Store, run_ids: Iterable[str]) -> list[Run]:
    """Return the runs with these ids, skipping unknown ids. A run whose process died is "interrupted"."""
    with store.snapshot() as db:
        return [with_current_status(store.folder, run) for run_id in run_ids if (run := find_run(db, run_id))]


def recent_runs(store: Store) -> list[Run]:
    """Return the runs that are running, and then those that wait and the last few others, newest first."""
    query = """SELECT id FROM runs WHERE status IN ('running', 'waiting')
               OR rowid > (SELECT max(rowid) FROM runs) - ?
               ORDER BY status != 'running', rowid DESC LIMIT ?"""
    with store.snapshot() as db:
        return runs_with_ids(store, [row[0] for row in db.execute(query, (_ENDED_RUNS_SHOWN, MAX_ROWS))])


def find_named_run(store: Store, run_id: str | None) -> Run:
    """Return the run with this id, or with None the newest. Raises `ConfigError` if there is none."""
    return named_run(store.folder, run_id)
