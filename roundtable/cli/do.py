"""`roundtable do TASK`, which takes a task to a tested branch with no file to write."""

import shlex
from pathlib import Path
from typing import Any

import click

from roundtable.cli.options import (
    EVERY_TEST,
    TEXT,
    environment,
    json_option,
    repository_option,
    run_change_options,
    sandbox_option,
    text_on_stdin,
)
from roundtable.cli.output import say
from roundtable.client import prefork
from roundtable.config.root import Root


@click.command()
@click.argument("words", metavar="TASK", type=TEXT, nargs=-1)
@click.option(
    "--issue", type=TEXT, metavar="N", help="Take the task from this issue: a number or an address."
)
@click.option("--pr", is_flag=True, help="If the run succeeds, push its branch and open a pull request.")
@click.option("--draft", is_flag=True, help="With --pr: as a draft, and even if the run fails.")
@click.option("--with", "agents", type=TEXT, metavar="A[,B]", help="Who writes, and who checks.")
@click.option("--quick", is_flag=True, help="Skip the plan.")
@click.option("--team", is_flag=True, help="A chair splits the task, and a team works on it unattended.")
@click.option("--implementers", type=click.IntRange(1, 100), metavar="N", help="Of a team. Default: 2.")
@click.option("--attempts", type=int, metavar="N", help="N agents each write the change; one is chosen.")
@click.option("--confirm-plan", is_flag=True, help="Ask before the plan is built.")
@click.option(
    "--context",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Show the agents this file too. Can be repeated.",
)
@sandbox_option(default_in_words="host, or for a team the strongest that works")
@click.option("--test-command", type=TEXT, metavar="COMMAND", help="Default: detected.")
@click.option("--setup-command", type=TEXT, metavar="COMMAND", help="Prepares each fresh workspace.")
@click.option("--include-uncommitted", is_flag=True, help="Start from your files as they are, not from HEAD.")
@run_change_options
@repository_option
@json_option
def do(
    words: tuple[str, ...],
    agents: str | None,
    issue: str | None,
    pr: bool,
    draft: bool,
    root: Root,
    as_json: bool,
    **options: Any,
) -> int:
    """Take TASK to a tested branch, with the agents that are logged in. TASK may be - for stdin.

    One agent plans and writes the change, and another vendor's checks it if there is one. Your checkout is
    not touched. Then see `roundtable diff`, `continue` and `merge`. With --issue, TASK is optional.
    """
    if draft and not pr:
        raise click.UsageError("--draft is for a pull request; add --pr")
    if len(words) > 1:
        raise click.UsageError(
            f"TASK is one argument; put it in quotes: {shlex.quote(' '.join(words)[:200])}"
        )
    env, task = environment(), words[0] if words else None
    if task is None and options["allow_test_changes"]:  # the bare flag has taken TASK for its value
        *others, last = options["allow_test_changes"]
        task, options["allow_test_changes"] = (None if last == EVERY_TEST else last), [*others, EVERY_TEST]
    if task == "-":
        task = text_on_stdin()
    if not root.folder.owner():
        prefork.launch(prefork.tree.modules_for("team" if options["team"] else "pipeline"), env)
    from roundtable.cli.follow import follow_run
    from roundtable.cli.trust import asking_for_trust
    from roundtable.client.launch.task import TaskRequest, prepare

    names = [] if agents is None else [name.strip() for name in agents.split(",")]
    options["pull_request"] = "draft" if draft else "ready" if pr else None
    request = TaskRequest(text=task or "", agents=names, **options)
    if issue is not None or pr:
        from roundtable.cli.do_on_a_forge import do_on_a_forge

        return do_on_a_forge(root, env, request, issue, as_json)
    launch = asking_for_trust(lambda: prepare(root, env, request, say))
    return follow_run(launch, env, project=root.path, as_json=as_json)
