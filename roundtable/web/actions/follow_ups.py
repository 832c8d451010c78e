"""Going on with a pipeline, a team or a review, and deciding on a plan."""

from roundtable.client.actions import plans
from roundtable.client.background import PreparedRun, start_in_background, wait_for_its_command
from roundtable.client.launch import Launch, RunChanges
from roundtable.client.launch.follow_up import continue_run
from roundtable.core.errors import ConfigError
from roundtable.core.escape import escape_controls
from roundtable.views.locate import FoundRun
from roundtable.web.actions.declaration import Done, RunForm, User, action
from roundtable.web.actions.limits import Limits
from roundtable.web.addresses import run_url


class ContinueForm(RunForm, Limits):
    """A further requirement or an answer. With no text, the run goes on as it is."""

    text: str | None = None


class PlanForm(RunForm):
    """A decision on the plan that the user was shown."""

    version: int


class PlanTextForm(PlanForm):
    """A comment on a plan, or the user's own version of it."""

    text: str


@action("continue")
def continue_(user: User, form: ContinueForm) -> Done:
    return go_on(user, user.find(form), form.text, form.changes)


@action("accept-plan")
def accept_plan(user: User, form: PlanForm) -> Done:
    plans.plan_to_edit(found := user.find(form))
    return go_on(user, found, None, RunChanges(), plan_version=form.version)


@action("comment-on-plan")
def comment_on_plan(user: User, form: PlanTextForm) -> Done:
    plans.plan_to_edit(found := user.find(form))
    return go_on(user, found, form.text, RunChanges(), plan_version=form.version)


@action("edit-plan")
def edit_plan(user: User, form: PlanTextForm) -> Done:
    found = user.find(form)
    address = f"{run_url(found.store.folder, found.run.id)}/plan"
    if form.text.strip() == escape_controls(plans.plan_to_edit(found).text).strip():
        return Done("The plan is unchanged.", address)
    plans.edit_plan(found, user.env, form.text, form.version)
    return Done("Your edit is saved. Nothing is built until you approve it.", address)


def go_on(
    user: User, found: FoundRun, text: str | None, changes: RunChanges, *, plan_version: int | None = None
) -> Done:
    """Do what `roundtable continue` does, in the background. Only with `plan_version` is a plan accepted."""
    wait_for_its_command(found)
    said: list[str] = []
    launch = continue_run(
        found,
        user.env,
        text,
        changes,
        said.append,
        may_accept_plan=plan_version is not None,
        plan_version=plan_version,
    )
    if not isinstance(launch, Launch):
        raise ConfigError("the run has already succeeded", fix="to add to it, say what should change")
    start_in_background(PreparedRun(launch, found.project_file or found.root.path), found.root, user.env)
    return Done("\n".join(["The run goes on.", *said]), run_url(launch.spec.folder, launch.spec.run_id))
