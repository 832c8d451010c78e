"""A table run and what became of its tasks, with or without a team."""

from dataclasses import dataclass

from roundtable.journal.records import Run
from roundtable.views.runs import RunView, run_view
from roundtable.views.store import Store
from roundtable.workflows.team.results import TeamResult, team_result


@dataclass(frozen=True)
class TeamView:
    run: RunView
    result: TeamResult


def team_view(store: Store, run: Run) -> TeamView:
    with store.snapshot() as db:
        return TeamView(run_view(store, run), team_result(db, store.folder, run))
