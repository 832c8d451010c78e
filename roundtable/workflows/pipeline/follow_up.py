"""The pipeline's side of `continue` and `plan`: see `base.follow_up.FollowUpRules`."""

import sqlite3
from collections.abc import Mapping
from typing import Any

from roundtable.config.root import Root
from roundtable.journal.follow_ups import follow_ups
from roundtable.journal.records import Run
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.plan_text import as_text, from_text
from roundtable.workflows.pipeline.replies import Plan
from roundtable.workspace.git import Git


def delivered_branch(
    db: sqlite3.Connection, run: Run, root: Root, env: Mapping[str, str]
) -> tuple[Git, str] | None:
    facts = Facts.model_validate(run.facts)
    if facts.branch and facts.task:
        return Git(root.path, env), facts.branch
    workspace = facts.workspace.model_copy(update={"env": dict(env)})
    has_moved = not (workspace.repository.exists() and workspace.run_folder.exists())
    return (workspace.objects, facts.branch) if facts.branch and not has_moved else None


def has_unbuilt_plan(db: sqlite3.Connection, run: Run) -> bool:
    return run.status in ("waiting", "succeeded") and Facts.model_validate(run.facts).is_only_a_plan


def plan_text(db: sqlite3.Connection, run: Run) -> str:
    return as_text(plan) if (plan := current_facts(db, run).plan) else ""


def plan_data(db: sqlite3.Connection, run: Run) -> dict[str, Any] | None:
    return plan.model_dump(mode="json") if (plan := current_facts(db, run).plan) else None


def parse_plan(db: sqlite3.Connection, run: Run, root: Root, text: str) -> dict[str, Any]:
    facts = Facts.model_validate(run.facts)
    # With no requirements, a model may have numbered its criteria as it liked.
    numbers = [each.requirement for each in facts.plan.acceptance_criteria] if facts.plan else []
    return from_text(text, max([1, len(facts.requirements), *numbers])).model_dump(mode="json")


def current_facts(db: sqlite3.Connection, run: Run) -> Facts:
    """Return a run's facts, with any edit that the user has made to the plan since they were stored."""
    facts = Facts.model_validate(run.facts)
    if facts.is_only_a_plan:
        for each in follow_ups(db, run.id)[facts.follow_ups_in_plan :]:
            if each.plan:
                facts.replace_plan(Plan.model_validate(each.plan))
    return facts
