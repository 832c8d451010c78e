"""`roundtable review`, which gets second opinions on the user's own work and tests what they claim."""

from typing import Any

import click

from roundtable.cli.options import (
    TEXT,
    cap_options,
    environment,
    json_option,
    repository_option,
    sandbox_option,
    trust_option,
)
from roundtable.cli.output import say
from roundtable.client import prefork
from roundtable.config.root import Root


@click.command()
@click.argument("ref", type=TEXT, required=False)
@click.option("--base", type=TEXT, metavar="REF", help="What to compare with. Default: the default branch.")
@click.option(
    "--uncommitted",
    is_flag=True,
    help="Include your uncommitted and untracked files. For those alone, add --base HEAD.",
)
@click.option("--pr", "pull", type=TEXT, metavar="N", help="Review this pull request, in a sandbox.")
@click.option("--post", is_flag=True, help="Post the findings on the pull request, as one review.")
@click.option("--agents", type=TEXT, metavar="A,B", help="Who reviews. Default: two vendors, if logged in.")
@click.option(
    "--fail-on",
    type=click.Choice(["confirmed", "any", "never"]),
    default="confirmed",
    help="Which findings give exit status 1. Default: confirmed.",
)
@sandbox_option(default_in_words="host")
@click.option("--test-command", type=TEXT, metavar="COMMAND", help="Default: detected.")
@click.option("--setup-command", type=TEXT, metavar="COMMAND", help="Prepares the workspace for the tests.")
@cap_options
@trust_option
@repository_option
@json_option
def review(
    agents: str | None, pull: str | None, post: bool, root: Root, as_json: bool, **options: Any
) -> int:
    """Have agents review REF (default: HEAD), and run the test that comes with each finding.

    A finding is confirmed if its test fails, refuted if it passes, and otherwise unverified. Your checkout is
    not touched. `roundtable continue` then fixes the confirmed ones on a branch.
    """
    if post and pull is None:
        raise click.UsageError("--post needs --pr, to say where")
    env = environment()
    if not root.folder.owner():
        prefork.launch(prefork.tree.modules_for("review"), env)
    from roundtable.cli.follow import follow_run
    from roundtable.cli.trust import asking_for_trust
    from roundtable.client.launch.review import ReviewRequest, prepare

    names = [] if agents is None else [name.strip() for name in agents.split(",")]
    request = ReviewRequest(agents=names, **options)
    if pull is not None:
        from roundtable.cli.review_of_pull import review_pull_request

        return review_pull_request(root, env, request, pull, post=post, as_json=as_json)
    launch = asking_for_trust(lambda: prepare(root, env, request, say))
    return follow_run(launch, env, project=root.path, as_json=as_json)
