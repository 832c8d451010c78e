"""`roundtable continue [TEXT]`, which adds to a pipeline's or a team's work, or goes on with it."""

import sys
from functools import partial
from typing import Any

import click

from roundtable.cli.options import (
    EVERY_TEST,
    NAME,
    TEXT,
    environment,
    json_option,
    repository_option,
    run_change_options,
    text_on_stdin,
)
from roundtable.cli.output import say
from roundtable.config.root import Root


@click.command("continue")
@click.argument("text", type=TEXT, required=False)
@click.option("--run", "run_id", type=NAME, metavar="ID", help="Default: the repository's newest run.")
@click.option("--prepared", is_flag=True, hidden=True)  # the UI has checked the run, and sends it on stdin
@run_change_options
@repository_option
@json_option
def continue_(
    text: str | None, run_id: str | None, prepared: bool, root: Root, as_json: bool, **options: Any
) -> int:
    """Add a requirement to a run, answer its question, or go on with it. TEXT may be - for stdin.

    With TEXT, the run makes a new commit on its branch. If it is waiting with a plan, TEXT is a comment, and
    the plan is revised.

    Without TEXT, a plan that waits is built, and an unfinished run goes on. No finished call is repeated.

    After a review, it fixes the confirmed findings on a new branch, and does what TEXT says too.
    """
    from roundtable.cli.follow import Finish, follow_run
    from roundtable.cli.trust import asking_for_trust
    from roundtable.cli.verdict import show_verdict
    from roundtable.client import background
    from roundtable.client.launch import Launch, RunChanges
    from roundtable.client.launch.follow_up import continue_run
    from roundtable.views.locate import find_run
    from roundtable.views.pull_requests import is_still_to_be_opened

    env = environment()
    if prepared:
        sent = background.receive(sys.stdin.buffer)
        return follow_run(sent.launch, env, project=sent.project, as_json=as_json)
    if text is None:
        _refuse_text_taken_for_a_test(options["allow_test_changes"])
    if text == "-":
        text = text_on_stdin()
    found = find_run(root, env, run_id, or_a_review=True)
    project = found.project_file or found.root.path
    launch = asking_for_trust(lambda: continue_run(found, env, text, RunChanges(**options), say))
    finish: Finish = show_verdict
    if is_still_to_be_opened(found.store, found.run):
        from roundtable.cli.do_on_a_forge import open_and_show

        finish = partial(open_and_show, found.root, env)
    if isinstance(launch, Launch):
        return follow_run(launch, env, project=project, as_json=as_json, finish=finish)
    if launch.kind == "review":
        say(f"The review {launch.id} has confirmed nothing. To have something changed, say what.")
    else:
        say(f"Run {launch.id} has already succeeded. To add to it, say what should change.")
    return finish(found.store.folder, launch, project=project, as_json=as_json)


def _refuse_text_taken_for_a_test(allowed: list[str]) -> None:
    """Refuse `--allow-test-changes "Some text"`, where the flag has taken TEXT for its value."""
    for value in allowed:
        if " " in value and not any(mark in value for mark in ("::", ">", "\u203a", "/", "*")):
            raise click.UsageError(
                f"`{value}` would be taken for the name of a test. If it is TEXT, put it first, or write "
                f"--allow-test-changes='{EVERY_TEST}'"
            )
