"""A team's plan as the store holds it.

With `confirm_plan`, the chair's plan is first a draft in the run's facts. Its tasks are created only when the
user has accepted it. These are the facts about planning:

    draft          the plan that waits for the user
    notes          what the advisers wrote; set once the first plan is adopted
    planned_up_to  the number of the last follow-up that the draft or the tasks take into account
"""

import sqlite3
from typing import Any

from pydantic import BaseModel

from roundtable.journal.follow_ups import FollowUp, follow_ups
from roundtable.journal.records import Run
from roundtable.table import tasks
from roundtable.table.records import TaskRecord
from roundtable.workflows.team import assignments
from roundtable.workflows.team.assignments import PlannedTask


class TeamPlan(BaseModel):
    """The tasks for a goal, or for an addition to it."""

    tasks: list[PlannedTask]
    cancel: dict[str, str] = {}  # the titles of the earlier tasks that it gives up, by id
    notes: dict[str, str] = {}  # by role: what every implementer is told

    def as_json(self) -> dict[str, Any]:
        """Return the plan in the form of the chair's reply."""
        planned = [
            task.model_dump(mode="json") | {"resources": [each.id for each in task.resources]}
            for task in self.tasks
        ]
        return {"tasks": planned, "cancel": list(self.cancel)}


def has_adopted_a_plan(run: Run) -> bool:
    return "notes" in run.facts


def not_yet_planned(given: list[FollowUp], run: Run) -> list[FollowUp]:
    """Return the follow-ups that the run's planning has yet to take into account."""
    return given[run.facts.get("planned_up_to", 0) :]


def draft_of(db: sqlite3.Connection, run: Run) -> TeamPlan | None:
    """Return the plan whose tasks are not yet created, with the user's last edit."""
    if not (draft := run.facts.get("draft")):
        return None
    edits = [each.plan for each in not_yet_planned(follow_ups(db, run.id), run) if each.plan]
    return TeamPlan.model_validate(edits[-1] if edits else draft)


def earlier_tasks(db: sqlite3.Connection, run: Run) -> list[TaskRecord] | None:
    """Return the tasks that the next plan adds to, or None if it is the run's first."""
    return tasks.list_tasks(db, {"run_id": run.id}, -1) if has_adopted_a_plan(run) else None


def adopted_tasks(db: sqlite3.Connection, run_id: str) -> TeamPlan | None:
    """Return the run's tasks that are not cancelled as one plan, or None if there are none."""
    work = [each for each in assignments.for_run(db, run_id) if each.task["status"] != "cancelled"]
    numbers = {each.id: number for number, each in enumerate(work, start=1)}
    planned = [
        PlannedTask(
            title=each.task["title"],
            body_md=each.task["body_md"],
            resources=each.plan.resources if each.plan else [],
            depends_on=[numbers[other] for other in each.task["depends_on"] if other in numbers],
            test_changes=each.test_changes,
        )
        for each in work
    ]
    return TeamPlan(tasks=planned) if planned else None
