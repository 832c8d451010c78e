"""`roundtable sessions ...` and `resume`"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import click
from click.core import ParameterSource

from roundtable.cli.common import (
    DURATION,
    NAME,
    TEXT,
    environment,
    json_option,
    require_a_table,
    root_option,
    show,
    show_json,
    show_rows,
    table_option,
)
from roundtable.client.operator import connected
from roundtable.config.root import Root
from roundtable.core.text import well_formed
from roundtable.store.rows import matching
from roundtable.store.rpc import Call
from roundtable.table import rpc
from roundtable.table.sessions import STALE_AFTER_S, session_record

_LINE = ("id", "agent_id", "run_id", "adapter", "status", "last_seen_at", "resume_command")
session_option = click.option("--session", "id", type=NAME, required=True, metavar="ID")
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
    with require_a_table(root).reader.snapshot(or_empty=True) as db:
        records = [session_record(row) for row in matching(db, "sessions", {})]
    show_json(records) if as_json else show_rows([each[key] for key in _LINE] for each in records)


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
    from roundtable.config.load import load_team

    if session["stale_after_s"] <= 0:
        raise click.BadParameter("it must be more than zero", param_hint="--stale-after")
    pattern = load_team(root, environment()).resume_pattern(session["adapter"])
    place = well_formed(str(cwd.expanduser().absolute()))
    new = cast(rpc.NewSession, session | {"cwd": place, "resume_pattern": pattern})
    _change(root, lambda call: rpc.register_session(call, new), as_json)


@sessions.command()
@table_option
@session_option
@click.option("--status", type=NAME)
@external_option
@json_option
def heartbeat(root: Root, as_json: bool, **beat: Any) -> None:
    """Show that a session is alive."""
    _change(root, lambda call: rpc.send_heartbeat(call, **beat), as_json)


@sessions.command()
@table_option
@session_option
@click.option("--status", type=NAME, default="ended", show_default=True)
@json_option
def end(root: Root, as_json: bool, **ending: Any) -> None:
    """End a session. Its agent's claims follow their resume policies."""
    _change(root, lambda call: rpc.end_session(call, **ending), as_json)


@click.command()
@table_option
@click.option("--session", "session_id", type=NAME, metavar="SESSION_ID")
@click.option("--agent", "agent_id", type=NAME, metavar="AGENT_ID", help="Its latest session.")
@json_option
def resume(root: Root, as_json: bool, **whose: str | None) -> None:
    """Reconcile an agent's claims and print its briefing: task, claims, what changed, and the next step."""
    from roundtable.core.templates import Templates
    from roundtable.views.table import in_words

    if sum(map(bool, whose.values())) != 1:
        raise click.UsageError("give either --session or --agent")
    with connected(root, environment()) as call:
        briefing = rpc.resume_session(call, **whose)
    show_json(briefing) if as_json else show(
        Templates(Path(__file__).with_name("templates"))
        .text("briefing.md", in_words=in_words, **briefing)
        .strip()
    )


def _change(root: Root, request: Callable[[Call], Mapping[str, object]], as_json: bool) -> None:
    with connected(root, environment()) as call:
        session = request(call)
        show_json(session) if as_json else show_rows([[session[key] for key in _LINE]])
