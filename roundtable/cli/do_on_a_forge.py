"""`do --issue` and `do --pr`: what comes before the run, and after it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from roundtable.cli.follow import follow_run
from roundtable.cli.forge_waits import patiently
from roundtable.cli.output import say
from roundtable.cli.pr import open_asking
from roundtable.cli.trust import asking_for_trust
from roundtable.cli.verdict import show_verdict
from roundtable.client.launch.task import TaskRequest, prepare
from roundtable.client.pull_requests.issues import read_issue, with_issue
from roundtable.client.pull_requests.opening import OpenOptions
from roundtable.client.pull_requests.starting import from_the_checkout
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.escape import escape_controls
from roundtable.forges.connect import Connection
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.locate import FoundRun, branch_of
from roundtable.views.pull_requests import task_of
from roundtable.views.store import Store
from roundtable.workspace.source import require_repository


def do_on_a_forge(
    root: Root, env: Mapping[str, str], request: TaskRequest, issue: str | None, as_json: bool
) -> int:
    """Check the forge, take the task from the issue if there is one, and run it. Return the exit status."""
    require_repository(root.path, env)
    with Connection(root, env) as connection:
        if request.pull_request:
            request = from_the_checkout(request, connection, root, env)
        if issue is not None:
            request = with_issue(request, connection, read_issue(connection, issue))
    if source := request.issue:
        by = ", by someone who may not write to the repository" if source.is_by_a_stranger else ""
        say(f"  issue    {source.number}{by}: {escape_controls(source.title)}")
    launch = asking_for_trust(lambda: prepare(root, env, request, say))
    finish = partial(open_and_show, root, env) if request.pull_request else show_verdict
    return follow_run(launch, env, project=root.path, as_json=as_json, finish=finish)


def open_and_show(
    root: Root, env: Mapping[str, str], folder: ProjectFolder, run: Run, *, project: Path, as_json: bool
) -> int:
    """End a run of `do --pr`: open its pull request if it may have one, and then show its verdict."""
    found, failure = FoundRun(Store(folder), run, root), None
    draft = bool((task := task_of(found.store, run)) and task.pull_request == "draft")
    is_wanted = run.status == "succeeded" or (draft and run.status in ("failed", "halted"))
    try:
        if is_wanted and branch_of(found.store, run):
            patiently(root, env, partial(_open, found, env, OpenOptions(draft=draft)))
        else:
            say("No pull request is opened until the run has succeeded with a change.")
    except RoundtableError as error:
        failure = error
    status = show_verdict(folder, run, project=project, as_json=as_json)
    if failure:
        say(f"error: {escape_controls(str(failure))}")
        say(f"The work is kept. To open its pull request, run `roundtable pr --run {run.id}`.")
    return status or (failure.exit_status if failure else 0)


def _open(found: FoundRun, env: Mapping[str, str], options: OpenOptions) -> None:
    with Connection(found.root, env) as connection:
        open_asking(found, env, connection, options)
