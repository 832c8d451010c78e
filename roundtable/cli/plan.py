"""`roundtable plan`, which prints a run's plan or opens it in the user's editor."""

import click

from roundtable.cli.options import NAME, environment, json_option, repository_option
from roundtable.cli.output import say, show, show_json
from roundtable.config.root import Root


@click.command()
@click.option("--run", "run_id", type=NAME, metavar="ID", help="Default: the repository's newest run.")
@click.option("--edit", is_flag=True, help="Change it in $EDITOR. `roundtable continue` then builds it.")
@repository_option
@json_option
def plan(run_id: str | None, edit: bool, root: Root, as_json: bool) -> None:
    """Print the plan of a pipeline or a team, or edit one that is not yet built."""
    from roundtable.cli.plan_editor import edit_in_editor
    from roundtable.client.actions.plans import read_plan
    from roundtable.views.locate import find_run

    env = environment()
    found = find_run(root, env, run_id)
    view = edit_in_editor(found, env) if edit else read_plan(found)
    if as_json:
        about = {"run_id": view.run_id, "status": view.status, "can_be_edited": view.can_be_edited}
        show_json(about | {"plan": view.data, "text": view.text})
    elif not edit:
        show(view.text.rstrip("\n"))
    if view.can_be_edited:
        say(f"To build it: roundtable continue --run {view.run_id}")
