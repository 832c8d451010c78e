"""A team's side of `continue` and `plan`: see `base.follow_up.FollowUpRules`."""

import sqlite3
from collections.abc import Mapping
from typing import Any

from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, InvalidReply
from roundtable.journal.records import Run
from roundtable.landing.repository import ProjectContext
from roundtable.landing.run_branch import last_landing
from roundtable.table.runs import stored_gates
from roundtable.workflows.team import plans
from roundtable.workflows.team.plan_text import as_text, from_text
from roundtable.workflows.team.replies import validate_plan
from roundtable.workspace.git import Git


def delivered_branch(
    db: sqlite3.Connection, run: Run, root: Root, env: Mapping[str, str]
) -> tuple[Git, str] | None:
    if not (landing := last_landing(db, run.id)):
        return None
    return ProjectContext(root, env, stored_gates(db, run.id)).workspace.objects, landing["branch"]


def has_unbuilt_plan(db: sqlite3.Connection, run: Run) -> bool:
    return run.status == "waiting"


def plan_text(db: sqlite3.Connection, run: Run) -> str:
    return as_text(plan) if (plan := _plan(db, run)) else ""


def plan_data(db: sqlite3.Connection, run: Run) -> dict[str, Any] | None:
    return plan.as_json() if (plan := _plan(db, run)) else None


def parse_plan(db: sqlite3.Connection, run: Run, root: Root, text: str) -> dict[str, Any]:
    try:
        plan = validate_plan(from_text(text), root.path, plans.earlier_tasks(db, run))
    except InvalidReply as problem:
        raise ConfigError(str(problem)) from None
    plan.notes = draft.notes if (draft := plans.draft_of(db, run)) else {}
    return plan.model_dump(mode="json")


def _plan(db: sqlite3.Connection, run: Run) -> plans.TeamPlan | None:
    return plans.draft_of(db, run) or plans.adopted_tasks(db, run.id)
