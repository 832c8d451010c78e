"""The command `say`."""

import math

import click

from roundtable.cli import output
from roundtable.cli.options import TEXT, environment, json_option, root_option
from roundtable.cli.output import show, show_json
from roundtable.client.actions.messages import Sent, send_message, wait_until_read
from roundtable.config.root import Root
from roundtable.core.text import listing
from roundtable.journal.records import Run
from roundtable.views.locate import find_run
from roundtable.views.messages import MessageView
from roundtable.workflows.debate.lookup import named_debate, outline

INTERRUPT_TIMEOUT_S = 30


@click.command()
@click.option("--run", "run_id", metavar="ID", required=True, help="From `runs` or `debates`.")
@click.option("--to", type=TEXT, metavar="SEAT", help="The seat that is to read it. Default: every seat.")
@click.option("--now", is_flag=True, help="Interrupt the turn in flight, which goes on with the message.")
@click.option("--wait", is_flag=True, help="Wait until it is read. Exit with 1 if the run stops first.")
@click.argument("text")
@root_option
@json_option
def say(run_id: str, to: str | None, now: bool, wait: bool, text: str, root: Root, as_json: bool) -> None:
    """Say something to the agents of a run while it works. They read it at their next turn."""
    env = environment()
    found = find_run(root, env, run_id.strip())
    sent = send_message(found, env, text, to=to, now=now)
    if sent.interrupted:
        output.say(f"Interrupting {listing(sent.interrupted)}.")
    elif now:
        output.say(f"There is no turn {f'of {to} ' if to else ''}to interrupt.")
    view = wait_until_read(found, sent, math.inf if wait else INTERRUPT_TIMEOUT_S if sent.interrupted else 0)
    if as_json:
        run = found.run
        debate = dict(outline(named_debate(found.store.folder, run.id))) if run.kind == "debate" else {}
        message = view.message.model_dump(mode="json")
        show_json({**debate, "run_id": run.id, "message": message, "interrupted": sent.interrupted})
    else:
        show(_in_words(found.run, sent, view))
    if wait and not view.message.read_by:
        raise click.exceptions.Exit(1)


def _in_words(run: Run, sent: Sent, view: MessageView) -> str:
    if readers := view.message.read_by:
        return f"Message {sent.number} has reached {listing(readers)}."
    stored, reader = f"Message {sent.number} is stored", view.message.to or "each agent"
    if not view.can_be_read:
        return (
            f"{stored}, but run {run.id} is not running. If it goes on, {reader} reads it at its next turn."
        )
    if run.kind == "table":
        return f"{stored}, and {reader} gets it with the result of its next tool call."
    return f"{stored}, and {reader} reads it at its next turn."
