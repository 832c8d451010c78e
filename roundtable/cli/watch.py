"""`roundtable table` and `watch`: they only read, so they need no supervisor."""

import contextlib
import json
import time
from collections.abc import Iterator

import click

from roundtable.cli.common import DURATION, NAME, environment, json_option, show_json, show_rows, table_option
from roundtable.client.interrupts import Interrupts
from roundtable.config.load import load_team
from roundtable.config.root import Root
from roundtable.store.rows import Record
from roundtable.table.runs import table_runs
from roundtable.views import table as watching

DEFAULT_INTERVAL_S = 2


@click.command()
@table_option
@json_option
def table(root: Root, as_json: bool) -> None:
    """Print the table's runs, and how many agents, tasks, claims, proposals and memories it has."""
    members = load_team(root, environment()).ids
    with root.reader.snapshot(or_empty=True) as db:
        runs, totals = table_runs(db), watching.totals(db, members)
    if as_json:
        show_json({"runs": runs, "counts": totals})
    else:
        show_rows(["RUN", run["id"], run["status"], run["goal"]] for run in runs)
        show_rows([["COUNTS", *(f"{name}={count}" for name, count in totals.items())]])


@click.command()
@table_option
@click.option("--run", "run_id", type=NAME, metavar="RUN_ID", help="Only this run's events.")
@click.option(
    "--limit",
    type=int,
    default=watching.DEFAULT_LIMIT,
    show_default=True,
    metavar="N",
    help="Of the newest events.",
)
@click.option(
    "--after",
    type=click.IntRange(0, 2**63 - 1),
    metavar="EVENT_ID",
    help="Print every event that follows this one.",
)
@click.option("--follow", is_flag=True, help="Go on until Ctrl-C. No event is skipped or repeated.")
@click.option(
    "--interval", type=DURATION, default=f"{DEFAULT_INTERVAL_S}s", show_default=True, help="Between looks."
)
@json_option
def watch(
    root: Root,
    run_id: str | None,
    limit: int,
    after: int | None,
    follow: bool,
    interval: float,
    as_json: bool,
) -> None:
    """Print what is going on: counts, what waits, landings and events. With --json, one object a line."""
    Interrupts().listen()
    members = load_team(root, environment()).ids
    while not Interrupts.count:
        with root.reader.snapshot(or_empty=True) as db:
            state = watching.watch(
                db, members, run_id, limit if after is None else watching.MAX_EVENTS, after
            )
        after = state["next_after_event_id"]
        with contextlib.suppress(BrokenPipeError):
            click.echo(json.dumps(state)) if as_json else show_rows(_lines(state))
            if state["has_more_events"]:
                continue
            if follow:
                _pause(interval if interval > 0 else DEFAULT_INTERVAL_S)
                continue
        return


def _lines(state: Record) -> Iterator[list[object]]:
    counts = ("active_agents", "open_tasks", "active_claims", "suspended_claims")
    yield ["WATCH", f"run={state['run_id'] or '-'}", *(f"{name}={state[name]}" for name in counts)]
    for task in state["blocked_tasks"]:
        yield ["BLOCKED", task["id"], task["title"]]
    for proposal in state["proposals"]:
        yield ["PROPOSAL", proposal["id"], proposal["status"], proposal["title"]]
    for approval in state["approvals"]:
        yield ["APPROVAL", approval["id"], approval["status"], approval["subject"]]
    for transaction in state["transactions"]:
        yield ["TX", transaction["id"], transaction["status"], transaction["proposal_id"]]
    for event in state["events"]:
        yield ["EVENT", event["id"], event["type"], event["actor_id"], event["task_id"]]


def _pause(seconds: float) -> None:
    until = time.monotonic() + seconds
    while not Interrupts.count and (left := until - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))
