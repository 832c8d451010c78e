"""The commands `table` and `watch`. They only read, so they need no supervisor."""

import json
import time
from collections.abc import Iterator
from typing import Final

import click

from roundtable.cli.options import DURATION, NAME, environment, json_option, table_option
from roundtable.cli.output import show_json, show_rows
from roundtable.cli.streams import stdout_has_failed
from roundtable.client.interrupts import Interrupts
from roundtable.config.load import load_team
from roundtable.config.root import Root
from roundtable.table.runs import TableRunRecord
from roundtable.views import table as views
from roundtable.views.store import Store
from roundtable_supervisor.clock import awake_time

DEFAULT_INTERVAL_S = 2
_COUNTS: Final = ("active_agents", "open_tasks", "active_claims", "suspended_claims")


@click.command()
@table_option
@json_option
def table(root: Root, as_json: bool) -> None:
    """Print the table's runs, and how many agents, tasks, claims, proposals and memories it has."""
    totals = views.table_totals(Store.of(root), load_team(root, environment()).ids)
    if as_json:
        show_json(totals)
    else:
        show_rows(["RUN", run["id"], run["status"], run["goal"]] for run in totals["runs"])
        show_rows(_pause_lines(totals["runs"]))
        show_rows([["COUNTS", *(f"{name}={count}" for name, count in totals["counts"].items())]])


@click.command()
@table_option
@click.option("--run", "run_id", type=NAME, metavar="RUN_ID", help="Only this run's events.")
@click.option(
    "--limit",
    type=int,
    default=views.DEFAULT_LIMIT,
    show_default=True,
    metavar="N",
    help="How many of the newest events to print.",
)
@click.option(
    "--after",
    type=click.IntRange(0, 2**63 - 1),
    metavar="EVENT_ID",
    help="Print every event that follows this one.",
)
@click.option("--follow", is_flag=True, help="Go on until Ctrl-C. No event is skipped or repeated.")
@click.option(
    "--interval",
    type=DURATION,
    default=f"{DEFAULT_INTERVAL_S}s",
    show_default=True,
    help="The time between two reads.",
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
    store, members = Store.of(root), load_team(root, environment()).ids
    while not Interrupts.count:
        state = views.watch(store, members, run_id, limit if after is None else views.MAX_EVENTS, after)
        after = state["next_after_event_id"]
        click.echo(json.dumps(state)) if as_json else show_rows(_lines(state))
        if stdout_has_failed() or not (follow or state["has_more_events"]):
            return
        if not state["has_more_events"]:
            _sleep(interval if interval > 0 else DEFAULT_INTERVAL_S)


def _lines(state: views.Watch) -> Iterator[list[object]]:
    yield ["WATCH", f"run={state['run_id'] or '-'}", *(f"{name}={state[name]}" for name in _COUNTS)]
    yield from _pause_lines(state["paused_runs"])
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


def _pause_lines(runs: list[TableRunRecord]) -> Iterator[list[object]]:
    return (["PAUSED", run["id"], pause["code"], pause["text"]] for run in runs for pause in run["pauses"])


def _sleep(seconds: float) -> None:
    """Sleep, but wake soon after Ctrl-C."""
    until = awake_time() + seconds
    while not Interrupts.count and (left := until - awake_time()) > 0:
        time.sleep(min(left, 0.1))
