"""The commands `diff` and `merge`, which show a run's change and bring it into the current branch."""

import sys
from dataclasses import asdict

import click

from roundtable.cli.options import NAME, environment, json_option, repository_option
from roundtable.cli.output import can_ask, say, short_path, show, show_json, warn
from roundtable.client.actions.merge import NeedsForce, merge_run
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.escape import escape_controls
from roundtable.views.changes import run_change
from roundtable.views.locate import find_run

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}

run_option = click.option(
    "--run", "run_id", type=NAME, metavar="ID", help="Default: the repository's newest run with a branch."
)


@click.command()
@run_option
@repository_option
@json_option
def diff(run_id: str | None, root: Root, as_json: bool) -> None:
    """Show a run's change. Sent to a pipe or a file, it is a patch for `git apply`."""
    env = environment()
    found = find_run(root, env, run_id, with_branch=True, warn=warn)
    change = run_change(found, root.path, env)
    if change.is_branch_gone:
        warn(f"the branch {change.branch} has been deleted; this is what the run left on it")
    if as_json:
        about = {"run_id": found.run.id, "branch": change.branch, "base": change.base, "commit": change.tip}
        show_json(about | {"files": [file.model_dump() for file in change.files()], "diff": change.diff()})
    elif sys.stdout.isatty():
        say(f"Run {found.run.id}, on {change.branch}")
        click.echo(_coloured(change.diff()), nl=False, color=False if env.get("NO_COLOR") else None)
    else:
        click.echo(change.patch(), nl=False)


def _coloured(text: str) -> str:
    """Return a diff with colours, in which control and invisible characters are shown as escapes."""
    lines, is_header = [], False
    for line in text.split("\n")[:-1]:
        is_header = line.startswith("diff --git ") or (is_header and not line.startswith("@@"))
        colour = None if is_header else _COLOURS.get(line[:1])
        lines.append(click.style(escape_controls(line), fg=colour, bold=is_header or None) + "\n")
    return "".join(lines)


@click.command()
@run_option
@click.option("--force", is_flag=True, help="Even if the run did not succeed.")
@repository_option
@json_option
def merge(run_id: str | None, force: bool, root: Root, as_json: bool) -> None:
    """Merge a run's branch into the current branch, or change nothing and say why.

    Your hooks and git settings apply. The run's branch is kept, and nothing is pushed.
    """
    env = environment()
    found = find_run(root, env, run_id, with_branch=True, warn=warn)
    shown: list[str] = []
    try:
        merged = merge_run(found, root.path, env, force=force)
    except NeedsForce as refusal:
        if not can_ask():
            raise
        _point_out(shown := refusal.concerns)
        if not click.confirm(f"Merge run {found.run.id} all the same?", err=True):
            raise RoundtableError("nothing was merged") from None
        merged = merge_run(found, root.path, env, force=True)
    if merged.output:
        say(merged.output)
    _point_out([each for each in merged.to_look_at if each not in shown])
    where = "" if merged.checkout == root.path else f", in {short_path(merged.checkout)}"
    show_json(asdict(merged)) if as_json else show(f"{merged.in_words}{where}.")


def _point_out(items: list[str]) -> None:
    for item in items:
        say(f"! {escape_controls(item)}")
