"""The tools that show the whole table."""

from typing import Annotated

from pydantic import Field

from roundtable.config.load import load_team
from roundtable.store.rpc import wait_for_events
from roundtable.tools.arguments import Arguments, Name, Result
from roundtable.tools.context import Context
from roundtable.tools.declaration import MAX_JSON_INTEGER, SEATS, tool
from roundtable.views import table
from roundtable.views.events import latest_cursor
from roundtable.views.store import Store
from roundtable_supervisor.clock import awake_time


class TableStateArgs(Arguments):
    """The arguments of `table.get_state`."""

    run_id: Annotated[Name | None, Field(description="Only this run, with its tasks and turns.")] = None


@tool("table.get_state", roles=SEATS)
def get_state(context: Context, args: TableStateArgs) -> Result:
    """Get your name and the table's runs, unfinished tasks, held claims and live sessions.

    Start here. To follow what happens next, give its last_event_id to table.watch.
    """
    members = load_team(context.root, context.env).ids
    state = table.table_state(Store.of(context.root), members, args.run_id)
    return {"agent_id": context.author(None), **state}


class TableWatchArgs(Arguments):
    """The arguments of `table.watch`."""

    run_id: Annotated[Name | None, Field(description="Only this run's events.")] = None
    limit: Annotated[int, Field(description=f"The most events, up to {table.MAX_EVENTS}.")] = (
        table.DEFAULT_LIMIT
    )
    after_event_id: Annotated[
        int | None,
        Field(
            ge=0,
            le=MAX_JSON_INTEGER,
            description="Return the events that follow this one. Default: the newest.",
        ),
    ] = None
    wait_seconds: Annotated[
        float, Field(ge=0, le=86400, description="If there is no event, wait this long for one.")
    ] = 0


@tool("table.watch", roles=SEATS)
def watch(context: Context, args: TableWatchArgs) -> Result:
    """List events, oldest first, with the table's counts and blocked tasks.

    To miss nothing, pass next_after_event_id as the next after_event_id, and call again at once while
    has_more_events is true.
    """
    members, deadline = load_team(context.root, context.env).ids, awake_time() + args.wait_seconds
    store, after = Store.of(context.root), args.after_event_id
    while True:
        cursor = latest_cursor(store)  # `after` stays before any internal events, which must not wake us
        state = table.watch(store, members, args.run_id, args.limit, after)
        after = state["next_after_event_id"]
        if state["events"] or (left := deadline - awake_time()) <= 0 or context.abandoned.is_set():
            return dict(state)
        wait_for_events(context.call, args.run_id, cursor, min(left, 2))
