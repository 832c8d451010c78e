"""The page of a table run, with or without a team: each task, and the evidence about its patches."""

from collections.abc import Mapping

from roundtable.journal.records import Run
from roundtable.reports.html.model import Patch, ReportModel, activities, call_entries
from roundtable.reports.html.timeline import Activity
from roundtable.views.evidence import TaskEvidence, task_evidence
from roundtable.views.pauses import run_pauses
from roundtable.views.steps import RunProgress, run_progress
from roundtable.views.store import Store
from roundtable.views.teams import is_timed_step, team_commits, team_view


def build(store: Store, run: Run, env: Mapping[str, str]) -> ReportModel:
    progress, team = run_progress(store, run), team_view(store, run)
    result, transcript = team.result, call_entries(store, progress)
    tasks = {f"task-{number}": each for number, each in enumerate(task_evidence(store, result), 1)}
    own_work = filter(is_timed_step, progress.steps)
    return ReportModel(
        template="table.html",
        template_values={
            "result": result,
            "plan": team.draft_text,
            "tasks": tasks,
            "commits": team_commits(store, team),
            "pauses": run_pauses(store, run),
        },
        progress=progress,
        title=result.goal.strip() or f"Run {run.id}",
        outcome=result.outcome,
        reason=f"{team.verdict.reason}." if tasks or result.draft else "It has no tasks.",
        verdict=team.verdict,
        transcript=transcript,
        activities=activities(progress, transcript, own_work) + _outside_activities(progress, tasks),
        patches=[
            Patch(each.patch, proposal.title, f"{anchor}-diff", proposal.status)
            for anchor, each in tasks.items()
            if (proposal := each.task.proposal)
        ],
    )


def _outside_activities(progress: RunProgress, tasks: Mapping[str, TaskEvidence]) -> list[Activity]:
    """Return timeline marks for the agents that connected by themselves and are not seats.

    Roundtable does not make their model calls, so it knows when they acted but not for how long.
    """
    seats = {each.seat for each in progress.seats}
    return [
        Activity(act.agent, f"{act.kind}: {each.task.title}", act.at, act.at, "done", anchor)
        for anchor, each in tasks.items()
        for act in each.history
        if act.agent and act.agent not in seats
    ]
