"""A table run and what became of its tasks, with or without a team."""

from dataclasses import dataclass

from roundtable.journal.records import Run
from roundtable.views.runs import RunView, run_view
from roundtable.views.steps import Step
from roundtable.views.store import Store
from roundtable.workflows.team.results import TeamResult, team_result

_TIMED_STAGES = ("baseline", "tests", "land")


@dataclass(frozen=True)
class TeamView:
    """A table run with the result of each of its tasks."""

    run: RunView
    result: TeamResult


def team_view(store: Store, run: Run) -> TeamView:
    with store.snapshot() as db:
        return TeamView(run_view(store, run), team_result(db, store.folder, run))


def is_timed_step(step: Step) -> bool:
    """Return whether a team's step runs tests or lands. The others wrap a model call, or are instant."""
    return step.name.rpartition("/")[2].partition("-")[0] in _TIMED_STAGES
