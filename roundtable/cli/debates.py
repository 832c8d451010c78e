"""The commands `debates`, `agents` and `cancel`."""

from dataclasses import asdict

import click

from roundtable.cli import output
from roundtable.cli.options import environment, json_option, root_option
from roundtable.cli.output import format_table, show, show_json
from roundtable.client.actions import connect
from roundtable.client.actions.debates import available_agents
from roundtable.client.actions.runs import cancel_anywhere
from roundtable.config.root import Root
from roundtable.views.debates import debate_outlines
from roundtable.views.store import Store
from roundtable.workflows.base.summary import RunSummary

run_option = click.option("--run", "run_id", metavar="ID", required=True, help="From `debates` or `runs`.")


@click.command()
@root_option
@json_option
def debates(root: Root, as_json: bool) -> None:
    """List debates, newest first."""
    outlines = debate_outlines(Store.of(root))
    if as_json:
        show_json(outlines)
    elif outlines:
        rows = [
            [
                debate["sessionID"],
                debate["phase"] or debate["status"],
                f"{debate['round']}/{debate['rounds']}",
                "→".join(debate["agents"]),
                debate["title"],
            ]
            for debate in outlines
        ]
        show(format_table([["DEBATE", "STATUS", "ROUND", "AGENTS", "TITLE"], *rows]))
    else:
        output.say("No debates yet.")


@click.command()
@root_option
@json_option
def agents(root: Root, as_json: bool) -> None:
    """List the agents that can debate: the root's own, and the CLIs that are installed."""
    with connect(root, environment()) as connection:
        available = available_agents(connection)
    show_json([asdict(agent) for agent in available.agents]) if as_json else show(available.description)


@click.command()
@run_option
@root_option
@json_option
def cancel(run_id: str, root: Root, as_json: bool) -> None:
    """Stop a run of any kind, and its calls in flight. What was said and done is kept."""
    ended = cancel_anywhere(root, environment(), run_id)
    if isinstance(ended, RunSummary):
        show_json(ended.as_json()) if as_json else show(f"Cancelled {ended.run_id}.")
    else:
        show_json(ended) if as_json else show(f"Cancelled {ended['sessionID']}.")
