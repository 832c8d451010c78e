"""The plan of a pipeline or a team, as the user reads it before deciding on it."""

from dataclasses import dataclass
from typing import Any, cast

from roundtable.core.errors import ConfigError
from roundtable.journal.follow_ups import follow_ups
from roundtable.journal.history import with_current_status
from roundtable.journal.records import Run, RunStatus, find_run
from roundtable.views.store import Store
from roundtable.workflows import registry
from roundtable.workflows.base.follow_up import FollowUpRules


@dataclass(frozen=True)
class PlanView:
    """A run's plan, with the user's last edit."""

    run_id: str
    status: RunStatus
    text: str  # empty if the run has no plan
    data: dict[str, Any] | None  # the same, as JSON
    can_be_edited: bool  # it is finished, and not yet accepted
    version: int  # how many follow-ups the run has had; every change to the plan is one


def rules_for(run: Run) -> FollowUpRules:
    """Return the follow-up rules of a run's kind. Raise `ConfigError` if it takes no follow-ups."""
    if registry.has(run.kind, "follow_up"):
        return cast(FollowUpRules, registry.load(run.kind, "follow_up"))
    fix = f"go on with it by `roundtable run --resume --run {run.id}`"
    if run.kind == "debate":
        fix = f"add to it with `roundtable debate PROMPT --extend {run.id}`"
    elif run.kind == "review":
        fix = f"read it with `roundtable report --run {run.id}`"
    raise ConfigError(f"{run.id} is a {run.kind} run, and this is for pipelines and teams", fix=fix)


def plan_view(store: Store, run_id: str) -> PlanView:
    with store.snapshot() as db:
        run = find_run(db, run_id)
        assert run, "a run is found before its plan is read"
        rules = rules_for(run)
        return PlanView(
            run_id=run.id,
            status=with_current_status(store.folder, run).status,
            text=rules.plan_text(db, run),
            data=rules.plan_data(db, run),
            can_be_edited=rules.has_unbuilt_plan(db, run),
            version=len(follow_ups(db, run.id)),
        )
