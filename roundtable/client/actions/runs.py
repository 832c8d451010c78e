"""Stopping a run of any kind."""

from collections.abc import Mapping
from typing import cast

from roundtable.client.actions.connection import Connection, connect
from roundtable.client.supervisor import SupervisorClient
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, Refused
from roundtable.core.secrets import Redactor
from roundtable.journal.records import Run
from roundtable.journal.run_commands import StopRun
from roundtable.store.rpc import write
from roundtable.views.locate import FoundRun, find_run
from roundtable.views.runs import run_summary, runs_with_ids
from roundtable.views.store import Store
from roundtable.workflows.base.summary import RunSummary
from roundtable.workflows.debate.lookup import DebateOutline


def cancel_run(connection: Connection, run_id: str) -> RunSummary | DebateOutline:
    """Cancel a run and its calls in flight, and return its summary. The work done so far is kept."""
    run = next(iter(runs_with_ids(connection.store, [run_id])), None)
    if not run or run.kind == "debate":  # the tool also knows `#id`, and explains an id that is unknown
        return cast(DebateOutline, connection.use_tool("roundtable_cancel", sessionID=run_id))
    connection.write(_stop(run))
    return _summary(connection.store, run)


def cancel_anywhere(root: Root, env: Mapping[str, str], run_id: str) -> RunSummary | DebateOutline:
    """Cancel a run, whichever of the user's stores holds it."""
    try:
        found = find_run(root, env, run_id)
    except ConfigError as error:
        if error.code != "not_found":
            raise
        raise Refused(str(error), code="not_found") from None
    return cancel_found(found, env)


def cancel_found(found: FoundRun, env: Mapping[str, str]) -> RunSummary | DebateOutline:
    """Cancel a run whose store is known."""
    if not found.project_file:
        with connect(found.root, env) as connection:
            return cancel_run(connection, found.run.id)
    with SupervisorClient(found.store.folder, env, Redactor({})) as client:
        write(client.call, client.redact, _stop(found.run))
    return _summary(found.store, found.run)


def _stop(run: Run) -> StopRun:
    return StopRun(run_id=run.id, status="cancelled", problem="it was cancelled")


def _summary(store: Store, run: Run) -> RunSummary:
    # A team is still stopping, so it gets the brief summary of a table run.
    cancelled = {"status": "cancelled", "kind": "table" if run.is_at_a_table else run.kind}
    return run_summary(store, run.model_copy(update=cancelled))
