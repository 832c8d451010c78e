"""The `sessions` commands, and `resume`."""

from operator import itemgetter
from pathlib import Path
from typing import Any, cast

import click
from click.core import ParameterSource

from roundtable.cli.options import (
    DURATION,
    NAME,
    TEXT,
    environment,
    json_option,
    require_a_table,
    root_option,
    table_option,
)
from roundtable.cli.output import say, show, show_json, show_rows
from roundtable.client.actions import connect
from roundtable.client.actions import sessions as actions
from roundtable.config.root import Root
from roundtable.core.text import well_formed
from roundtable.table import rpc
from roundtable.table.records import SessionRecord
from roundtable.table.sessions import STALE_AFTER_S
from roundtable.views.events import describe_event
from roundtable.views.sessions import listed_sessions
from roundtable.views.store import Store

_line = itemgetter("id", "agent_id", "run_id", "adapter", "status", "last_seen_at", "resume_command")
session_option = click.option("--session", "session_id", type=NAME, required=True, metavar="ID")
external_option = click.option(
    "--external-session-id", type=NAME, metavar="ID", help="The agent CLI's own id for it."
)


@click.group(invoke_without_command=True)
@root_option
@json_option
@click.pass_context
def sessions(context: click.Context, root: Root, as_json: bool) -> None:
    """List agents' sessions: id, agent, run, adapter, status, last seen and resume command."""
    if subcommand := context.invoked_subcommand:
        if as_json or context.get_parameter_source("root") is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"put the options after `{subcommand}`")
        return
    listed = listed_sessions(Store.of(require_a_table(root)))
    show_json(listed) if as_json else show_rows(map(_line, listed))


@sessions.command()
@table_option
@click.option("--id", type=NAME, required=True, metavar="ID")
@click.option("--agent", "agent_id", type=NAME, required=True, metavar="ID")
@click.option("--run", "run_id", type=NAME, required=True, metavar="ID")
@click.option("--adapter", type=NAME, required=True, metavar="NAME", help="Such as claude or codex.")
@click.option("--cwd", type=click.Path(path_type=Path), required=True, metavar="DIR")
@click.option("--provider", type=NAME)
@click.option("--model", type=NAME)
@external_option
@click.option("--resume-command", type=TEXT, help="Default: the adapter's resume_pattern, with that id.")
@click.option("--mcp-socket", type=TEXT, metavar="PATH")
@click.option("--status", type=NAME, default="active", show_default=True)
@click.option(
    "--stale-after",
    "stale_after_s",
    type=DURATION,
    default=f"{STALE_AFTER_S:g}s",
    show_default=True,
    help="With no heartbeat.",
)
@json_option
def register(root: Root, cwd: Path, as_json: bool, **session: Any) -> None:
    """Record a session. It launches nothing."""
    if session["stale_after_s"] <= 0:
        raise click.BadParameter("it must be more than zero", param_hint="--stale-after")
    session["cwd"] = well_formed(str(cwd.expanduser().absolute()))
    with connect(root, environment()) as connection:
        _show_session(actions.register_session(connection, cast(rpc.NewSession, session)), as_json)


@sessions.command()
@table_option
@session_option
@click.option("--status", type=NAME)
@external_option
@json_option
def heartbeat(root: Root, as_json: bool, **options: Any) -> None:
    """Show that a session is alive."""
    with connect(root, environment()) as connection:
        session = actions.send_heartbeat(connection, **options)
        if warning := actions.take_loss_warning(connection, session):
            say(f"warning: {warning}")
        _show_session(session, as_json)


@sessions.command()
@table_option
@session_option
@click.option("--status", type=NAME, default="ended", show_default=True)
@json_option
def end(root: Root, as_json: bool, **options: Any) -> None:
    """End a session. Its agent's claims follow their resume policies."""
    with connect(root, environment()) as connection:
        _show_session(actions.end_session(connection, **options), as_json)


@click.command()
@table_option
@click.option("--session", "session_id", type=NAME, metavar="SESSION_ID")
@click.option("--agent", "agent_id", type=NAME, metavar="AGENT_ID", help="Its latest session.")
@json_option
def resume(root: Root, session_id: str | None, agent_id: str | None, as_json: bool) -> None:
    """Reconcile an agent's claims and print its briefing: task, claims, what changed, and the next step."""
    from roundtable.core.templates import Templates

    if bool(session_id) == bool(agent_id):
        raise click.UsageError("give either --session or --agent")
    with connect(root, environment()) as connection:
        briefing = actions.resume_session(connection, session_id, agent_id)
    if as_json:
        show_json(briefing)
    else:
        templates = Templates(Path(__file__).with_name("templates"))
        show(templates.text("briefing.md", describe_event=describe_event, **briefing).strip())


def _show_session(session: SessionRecord, as_json: bool) -> None:
    show_json(session) if as_json else show_rows([_line(session)])
