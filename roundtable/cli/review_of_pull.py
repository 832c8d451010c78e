"""`review --pr`: what comes before the review, and after it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from roundtable.cli.follow import follow_run
from roundtable.cli.forge_waits import patiently
from roundtable.cli.output import say, show_json
from roundtable.cli.trust import asking_for_trust
from roundtable.cli.verdict import show_verdict
from roundtable.client.launch import Launch
from roundtable.client.launch.review import ReviewRequest
from roundtable.client.launch.review_of_pull import change_of_pull, prepare_for_pull, require_consistent
from roundtable.client.pull_requests.review_posts import post_review
from roundtable.config.root import Root
from roundtable.core.errors import Interrupted, RoundtableError
from roundtable.core.escape import escape_controls
from roundtable.forges.connect import Connection
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.reviews import review_view
from roundtable.views.runs import run_summary
from roundtable.views.store import Store
from roundtable.workspace.source import require_repository


def review_pull_request(
    root: Root, env: Mapping[str, str], request: ReviewRequest, named: str, *, post: bool, as_json: bool
) -> int:
    """Review a pull request and, with `post`, post the findings. Return the exit status."""
    require_consistent(request)
    require_repository(root.path, env)
    with Connection(root, env) as connection:
        change = change_of_pull(root, env, connection, named)
        found = asking_for_trust(
            partial(
                prepare_for_pull,
                root,
                env,
                request,
                say,
                connection=connection,
                change=change,
                may_reuse=post,
            )
        )
        post_and_show = partial(_post_and_show, root, env, request, connection)
        if not isinstance(found, Launch):
            return post_and_show(root.folder, found, project=root.path, as_json=as_json)
        if post:
            return follow_run(found, env, project=root.path, as_json=as_json, finish=post_and_show)
        status = follow_run(found, env, project=root.path, as_json=as_json)
        number = connection.site.number_in(named)
        say(f"Nothing was posted. To post it, run `roundtable review --pr {number} --post`.")
        return status


def _post_and_show(
    root: Root,
    env: Mapping[str, str],
    request: ReviewRequest,
    connection: Connection,
    folder: ProjectFolder,
    run: Run,
    *,
    project: Path,
    as_json: bool,
) -> int:
    """Show a review, and post it if it is finished."""
    view, url, status = review_view(Store(folder), run), None, run.exit_status or Interrupted.exit_status
    outcome = "Nothing was posted, since the review is not finished. The same command goes on with it."
    if not as_json:  # first, since posting may have to wait
        show_verdict(folder, run, project=project, as_json=False)
    if run.status == "succeeded":
        try:
            posted = patiently(root, env, lambda: post_review(root, env, view, connection.forge))
        except RoundtableError as error:
            status = error.exit_status
            outcome = f"error: {error}\nThe review is kept. The same command posts it, and repeats no call."
        else:
            url, status = posted.review.url, int(view.facts.fails_on(request.fail_on))
            outcome = f"{'Posted' if posted.is_new else 'It was already posted'}: {url}"
    if as_json:
        show_json(run_summary(Store(folder), run).as_json() | {"posted": url})
    say(escape_controls(outcome))
    return status
