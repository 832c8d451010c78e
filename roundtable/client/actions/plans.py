"""Reading a run's plan, and replacing it with the user's own version."""

from collections.abc import Mapping

from roundtable.client.supervisor import SupervisorClient
from roundtable.core.errors import ConfigError, Refused
from roundtable.core.secrets import Redactor, find_secrets
from roundtable.core.text import well_formed
from roundtable.journal.follow_ups import MAX_TEXT_CHARS, AddFollowUp
from roundtable.store.rpc import write
from roundtable.views.locate import FoundRun
from roundtable.views.plans import PlanView, plan_view, rules_for


def read_plan(found: FoundRun) -> PlanView:
    """Return a run's plan. Refuse if it has none."""
    plan = plan_view(found.store, found.run.id)
    if plan.text:
        return plan
    if plan.status == "running":
        raise Refused(f"run {plan.run_id} has no plan to show while it is going", code="not_found")
    is_over = plan.status == "succeeded" or found.run.pruned_at
    why = "" if is_over else f"; `roundtable continue --run {plan.run_id}` goes on with it"
    raise Refused(f"run {plan.run_id} has no plan{why}", code="not_found")


def plan_to_edit(found: FoundRun) -> PlanView:
    """Return a run's plan. Refuse unless it is finished and not yet accepted."""
    if (plan := read_plan(found)).can_be_edited:
        return plan
    raise ConfigError(
        f"run {plan.run_id} is not waiting for a decision on its plan",
        fix=f'say what should change with `roundtable continue "TEXT" --run {plan.run_id}`',
    )


def edit_plan(found: FoundRun, env: Mapping[str, str], text: str, version: int | None = None) -> PlanView:
    """Store the user's version of a plan, and return it. It is not built until it is accepted.

    Raises `ConfigError` if the text cannot be read. `version` is that of the plan that the user began from.
    """
    plan, store = plan_to_edit(found), found.store
    if len(text) > MAX_TEXT_CHARS:
        raise ConfigError(f"the plan is over the limit of {MAX_TEXT_CHARS:,} characters", fix="shorten it")
    with store.snapshot() as db:
        edited = rules_for(found.run).parse_plan(db, found.run, found.root, well_formed(text))
    number = (plan.version if version is None else version) + 1
    with SupervisorClient(store.folder, env, Redactor(find_secrets(env.items(), ()))) as client:
        edit = AddFollowUp(run_id=plan.run_id, number=number, follow_up="plan_edit", plan=edited)
        write(client.call, client.redact, edit)
    return read_plan(found)
