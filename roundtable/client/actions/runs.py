"""Stopping a run of any kind."""

from typing import cast

from roundtable.client.actions.connection import Connection
from roundtable.journal.run_commands import StopRun
from roundtable.views.runs import run_summary, runs_with_ids
from roundtable.workflows.base.summary import RunSummary
from roundtable.workflows.debate.lookup import DebateOutline


def cancel_run(connection: Connection, run_id: str) -> RunSummary | DebateOutline:
    """Cancel a run and its calls in flight, and return its summary. The work done so far is kept."""
    run = next(iter(runs_with_ids(connection.store, [run_id])), None)
    if not run or run.kind == "debate":  # the tool also knows `#id`, and explains an id that is unknown
        return cast(DebateOutline, connection.use_tool("roundtable_cancel", sessionID=run_id))
    connection.write(StopRun(run_id=run_id, status="cancelled", problem="it was cancelled"))
    # A team is still stopping, so it gets the brief summary of a table run.
    cancelled = {"status": "cancelled", "kind": "table" if run.is_at_a_table else run.kind}
    return run_summary(connection.store, run.model_copy(update=cancelled))
