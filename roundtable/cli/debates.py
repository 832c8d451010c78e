"""`roundtable debates`, `agents`, `say` and `cancel`"""

import click

from roundtable.cli import common
from roundtable.cli.common import environment, json_option, root_option, show, show_json, table
from roundtable.client.operator import connected, use_tool
from roundtable.config.root import Root
from roundtable.core.secrets import Redactor
from roundtable.journal.commands import StopRun
from roundtable.journal.records import find_run
from roundtable.store.rpc import write
from roundtable.workflows.debate.lookup import debates_in, outline
from roundtable.workflows.table.summary import summarize

debate_option = click.option("--run", "run_id", metavar="ID", required=True, help="From `debates` or `runs`.")


@click.command()
@root_option
@json_option
def debates(root: Root, as_json: bool) -> None:
    """List debates, newest first."""
    found = debates_in(root.folder)[::-1]
    if as_json:
        show_json([outline(debate) for debate in found])
    elif found:
        rows = [
            [d.id, d.state, f"{d.round}/{d.agenda.last_round}", "→".join(d.agenda.agents), d.agenda.title]
            for d in found
        ]
        show(table([["DEBATE", "STATUS", "ROUND", "AGENTS", "TITLE"], *rows]))
    else:
        common.say("No debates yet.")


@click.command()
@root_option
@json_option
def agents(root: Root, as_json: bool) -> None:
    """List the agents that can debate: the root's own, and the CLIs that are installed."""
    result = use_tool(root, environment(), "available_agents", {})
    show_json(result["agents"]) if as_json else show(result["text"])


@click.command()
@debate_option
@click.argument("text")
@root_option
@json_option
def say(run_id: str, text: str, root: Root, as_json: bool) -> None:
    """Interject in a debate. The next speaker hears it."""
    result = use_tool(root, environment(), "roundtable_say", {"sessionID": run_id, "text": text})
    show_json(result) if as_json else show(f"The next speaker of {result['sessionID']} will hear this.")


@click.command()
@debate_option
@root_option
@json_option
def cancel(run_id: str, root: Root, as_json: bool) -> None:
    """Stop a debate and its calls in flight, or end a table run. What was said and done is kept."""
    with root.reader.snapshot(or_empty=True) as db:
        run = find_run(db, run_id)
    if run and run.is_at_a_table:
        with connected(root, environment()) as call:
            write(call, Redactor({}), StopRun(run_id=run_id, status="cancelled", problem="it was cancelled"))
        with root.reader.snapshot() as db:
            result = summarize(db, root.folder, run.model_copy(update={"status": "cancelled"})).as_json()
    else:
        result = use_tool(root, environment(), "roundtable_cancel", {"sessionID": run_id})
    show_json(result) if as_json else show(f"Cancelled {result.get('sessionID', run_id)}.")
