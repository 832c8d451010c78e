"""`roundtable claims ...`"""

import signal
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, cast, get_args

import click

from roundtable.cli.common import (
    NAME,
    TEXT,
    environment,
    json_option,
    say,
    show_json,
    show_rows,
    table_option,
)
from roundtable.config.root import Root
from roundtable.store.rows import matching
from roundtable.store.rpc import Call
from roundtable.table import rpc
from roundtable.table.claims import DEFAULT_TTL_S, Claim, Holder
from roundtable.table.records import (
    ClaimRecord,
    ClaimStatus,
    ClaimType,
    ResumePolicy,
)

_LINE = ("id", "agent_id", "claim_type", "status", "resource_id")
run_label = click.option(
    "--run", "run_id", type=NAME, metavar="ID", help="Labels the events. It selects nothing."
)
claim_option = click.option("--claim", "claim_id", type=NAME, required=True, metavar="ID")
reason_option = click.option("--reason", type=TEXT, default="", metavar="TEXT")


@click.group()
def claims() -> None:
    """Take, list and end claims on files, symbols and named locks."""


@claims.command("list")
@table_option
@click.option("--agent", "agent_id", type=NAME, metavar="ID")
@click.option("--resource", type=TEXT, metavar="RESOURCE_ID")
@click.option("--status", type=click.Choice(get_args(ClaimStatus)))
@json_option
def list_claims(root: Root, resource: str | None, as_json: bool, **filters: str | None) -> None:
    """List claims, oldest first: id, agent, type, status and resource."""
    if resource:
        from roundtable.table.resolve import stored_id

        filters["resource_id"] = stored_id(root.path, resource)
    with root.reader.snapshot(or_empty=True) as db:
        rows = matching(db, "claims", filters)
    _report((Claim.of(row).record for row in rows) if as_json else rows, _LINE, as_json)  # type: ignore[arg-type]


@claims.command()
@table_option
@run_label
@click.option("--id", "claim_id", type=NAME, metavar="ID", help="Default: a new one.")
@click.option("--agent", "agent_id", type=NAME, required=True, metavar="ID")
@click.option("--task", "task_id", type=NAME, metavar="ID")
@click.option(
    "--resource-id",
    type=TEXT,
    metavar="ID",
    help="Such as file:a.py, glob:src/*.py or symbol:a.py#Class.method.",
)
@click.option(
    "--resource-type",
    type=TEXT,
    metavar="TYPE",
    help="file, directory, glob, symbol, or any word for a named lock.",
)
@click.option("--path", type=TEXT, help="From the root.")
@click.option("--symbol", type=TEXT, metavar="NAME")
@click.option("--claim-type", type=click.Choice(get_args(ClaimType)), default="write", show_default=True)
@click.option("--base-hash", type=TEXT, metavar="HASH", help="Default: that of the text as it is now.")
@click.option(
    "--ttl",
    "ttl_seconds",
    type=click.IntRange(1, rpc.MAX_TTL_S),
    default=DEFAULT_TTL_S,
    show_default=True,
    metavar="SECONDS",
)
@click.option(
    "--resume-policy",
    type=click.Choice(get_args(ResumePolicy)),
    default="hold",
    show_default=True,
    help="For when the agent's session dies.",
)
@click.option("--rationale", type=TEXT, default="", metavar="TEXT")
@click.option(
    "--wait",
    "wait_seconds",
    type=click.IntRange(0, rpc.MAX_WAIT_S),
    default=0,
    metavar="SECONDS",
    help="Wait in line, if another holds it.",
)
@json_option
def claim(
    root: Root,
    claim_id: str | None,
    claim_type: ClaimType,
    base_hash: str | None,
    as_json: bool,
    **asked: Any,
) -> None:
    """Claim a resource. Exits 1, naming the holder, if another agent's claim conflicts."""
    from roundtable.table.resolve import spelled

    resource_id = spelled(*(asked.pop(key) for key in ("resource_id", "resource_type", "path", "symbol")))
    wanted: rpc.WantedClaim = {
        "resource_id": resource_id,
        "claim_type": claim_type,
        "base_hash": base_hash or None,
        "id": claim_id,
    }
    for signum in (signal.SIGTERM, signal.SIGHUP):  # leave the line as for Ctrl-C, or be granted when gone
        if signal.getsignal(signum) != signal.SIG_IGN:
            signal.signal(signum, signal.default_int_handler)
    with _connected(root) as call:
        _report_one(rpc.take_claims(call, [wanted], cast(rpc.ClaimTerms, asked))[0], as_json)


@claims.command()
@table_option
@run_label
@claim_option
@click.option("--actor", type=NAME, required=True, metavar="ID", help="The agent that holds it.")
@reason_option
@json_option
def release(root: Root, actor: str, as_json: bool, **ending: Any) -> None:
    """Give up a claim, as its holder."""
    with _connected(root) as call:
        _report_one(rpc.end_claim(call, status="released", actor=Holder(actor), **ending), as_json)


@claims.command()
@table_option
@run_label
@claim_option
@click.option("--actor", type=NAME, default="operator", show_default=True, metavar="ID")
@reason_option
@json_option
def revoke(root: Root, actor: str, as_json: bool, **ending: Any) -> None:
    """Take a claim away from whoever holds it."""
    with _connected(root) as call:
        _report_one(rpc.end_claim(call, status="revoked", actor=Holder(actor), **ending), as_json)


@claims.command()
@table_option
@claim_option
@click.option("--actor", type=NAME, required=True, metavar="ID", help="The agent that holds it.")
@click.option(
    "--ttl",
    "ttl_seconds",
    type=click.IntRange(1, rpc.MAX_TTL_S),
    metavar="SECONDS",
    help="Default: as before.",
)
@click.option("--base-hash", type=TEXT, metavar="HASH", help="A new one. It lifts a suspension.")
@json_option
def renew(root: Root, actor: str, as_json: bool, **renewal: Any) -> None:
    """Start a claim's TTL again."""
    with _connected(root) as call:
        _report_one(rpc.renew_claim(call, actor=Holder(actor), **renewal), as_json)


@claims.command()
@table_option
@run_label
@click.option(
    "--at-unix",
    "at",
    type=click.IntRange(-(2**63), 2**63 - 1),
    metavar="UNIX_SECONDS",
    help="In place of now.",
)
@json_option
def expire(root: Root, as_json: bool, **which: Any) -> None:
    """Expire every active claim whose time is up, and list them."""
    with _connected(root) as call:
        _report(rpc.expire_claims(call, **which), ("id", "status"), as_json)


@claims.command()
@table_option
@run_label
@click.option("--agent", "agent_id", type=NAME, metavar="ID", help="Only this agent's claims.")
@click.option("--actor", type=NAME, default="system", show_default=True, metavar="ID")
@json_option
def reconcile(root: Root, as_json: bool, **which: Any) -> None:
    """Suspend every write or exclusive claim whose text no longer has its base hash, and list them."""
    with _connected(root) as call:
        _report(rpc.reconcile_claims(call, **which), ("id", "agent_id", "status"), as_json)


@claims.command()
@click.argument("path", type=TEXT)
@table_option
@click.option("--agent", "agent_id", type=NAME, required=True, metavar="ID", help="Who wants to write.")
@json_option
def check(path: str, root: Root, agent_id: str, as_json: bool) -> int:
    """Exit 1, naming the holder, if another agent's claim covers PATH. That may also be PATH#SYMBOL."""
    from roundtable.table.edit_guard import held_by_others
    from roundtable.table.resolve import resolve_a_path

    resource = resolve_a_path(root.path, path)
    with root.reader.snapshot(or_empty=True) as db:
        held = held_by_others(db, time.time(), resource, lambda claim: claim.agent_id == agent_id)
    if as_json:
        show_json({"resource_id": resource.id, "free": not held, "claims": [claim.record for claim in held]})
    for each in held:
        say(str(each))
    return int(bool(held))


@claims.command(hidden=True)
@click.option("--root", "path", type=click.Path(path_type=Path), default=".")
def hook(path: Path) -> int:
    """Claude Code's PreToolUse hook, which `mcp config claude --hooks` prints."""
    from roundtable.cli.hook import judge_an_edit

    return judge_an_edit(path)


def _connected(root: Root) -> AbstractContextManager[Call]:
    from roundtable.client.operator import connected  # it brings the runtime, which reading does without

    return connected(root, environment())


def _report(records: Iterable[Mapping[str, object]], columns: tuple[str, ...], as_json: bool) -> None:
    if as_json:
        show_json(list(records))
    else:
        show_rows([record[column] for column in columns] for record in records)


def _report_one(record: ClaimRecord, as_json: bool) -> None:
    show_json(record) if as_json else _report([record], _LINE, as_json)
