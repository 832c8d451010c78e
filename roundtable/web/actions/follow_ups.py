"""Going on with a pipeline, a team or a review."""

from roundtable.client.background import PreparedRun, start_in_background
from roundtable.client.launch import Launch, RunChanges
from roundtable.client.launch.follow_up import continue_run
from roundtable.core.errors import ConfigError
from roundtable.views.locate import FoundRun
from roundtable.web.actions.declaration import Done, User
from roundtable.web.addresses import run_url


def go_on(
    user: User, found: FoundRun, text: str | None, changes: RunChanges, *, plan_version: int | None = None
) -> Done:
    """Do what `roundtable continue` does, in the background. Only with `plan_version` is a plan accepted."""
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
