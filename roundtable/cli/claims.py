"""The `claims` commands."""

import signal
from collections.abc import Iterable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, cast, get_args

import click

from roundtable.cli.options import NAME, TEXT, environment, json_option, table_option
from roundtable.cli.output import say, show_json, show_rows
from roundtable.client.actions import claims as actions
from roundtable.client.actions import connect
from roundtable.config.root import Root
from roundtable.table import rpc
from roundtable.table.claims import DEFAULT_TTL_S
from roundtable.table.records import ClaimRecord, ClaimStatus, ClaimType, ResumePolicy
from roundtable.views.claims import ClaimFilter, claims_against_agent, claims_in_full, listed_claims
from roundtable.views.store import Store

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
def list_claims(
    root: Root, agent_id: str | None, resource: str | None, status: ClaimStatus | None, as_json: bool
) -> None:
    """List claims, oldest first: id, agent, type, status and resource."""
    resource_id = None
    if resource:
        from roundtable.table.resolve import stored_id

        resource_id = stored_id(root.path, resource)
    store, wanted = Store.of(root), ClaimFilter(agent_id, resource_id, status)
    if as_json:
        show_json([claim.record for claim in claims_in_full(store, wanted)])
    else:
        show_rows(map(attrgetter(*_LINE), listed_claims(store, wanted)))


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
    **terms: Any,
) -> None:
    """Claim a resource. Exits 1, naming the holder, if another agent's claim conflicts."""
    from roundtable.table.resolve import resource_id_from

    resource_id = resource_id_from(
        *(terms.pop(key) for key in ("resource_id", "resource_type", "path", "symbol"))
    )
    wanted: rpc.WantedClaim = {
        "resource_id": resource_id,
        "claim_type": claim_type,
        "base_hash": base_hash or None,
        "id": claim_id,
    }
    # Treat these signals like Ctrl-C, which leaves the wait queue, so no claim is granted to a dead process.
    for signum in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signum) != signal.SIG_IGN:
            signal.signal(signum, signal.default_int_handler)
    with connect(root, environment()) as connection:
        _show_claim(actions.take_claim(connection, wanted, cast(rpc.ClaimTerms, terms)), as_json)


@claims.command()
@table_option
@run_label
@claim_option
@click.option("--actor", type=NAME, required=True, metavar="ID", help="The agent that holds it.")
@reason_option
@json_option
def release(root: Root, as_json: bool, **options: Any) -> None:
    """Give up a claim, as its holder."""
    with connect(root, environment()) as connection:
        _show_claim(actions.release_claim(connection, **options), as_json)


@claims.command()
@table_option
@run_label
@claim_option
@click.option("--actor", type=NAME, default="operator", show_default=True, metavar="ID")
@reason_option
@json_option
def revoke(root: Root, as_json: bool, **options: Any) -> None:
    """Take a claim away from whoever holds it."""
    with connect(root, environment()) as connection:
        _show_claim(actions.revoke_claim(connection, **options), as_json)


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
def renew(root: Root, as_json: bool, **options: Any) -> None:
    """Start a claim's TTL again."""
    with connect(root, environment()) as connection:
        _show_claim(actions.renew_claim(connection, **options), as_json)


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
def expire(root: Root, as_json: bool, **options: Any) -> None:
    """Expire every active claim whose time is up, and list them."""
    with connect(root, environment()) as connection:
        _show_claims(actions.expire_claims(connection, **options), ("id", "status"), as_json)


@claims.command()
@table_option
@run_label
@click.option("--agent", "agent_id", type=NAME, metavar="ID", help="Only this agent's claims.")
@click.option("--actor", type=NAME, default="system", show_default=True, metavar="ID")
@json_option
def reconcile(root: Root, as_json: bool, **options: Any) -> None:
    """Suspend every write or exclusive claim whose text no longer has its base hash, and list them."""
    with connect(root, environment()) as connection:
        _show_claims(actions.reconcile_claims(connection, **options), ("id", "agent_id", "status"), as_json)


@claims.command()
@click.argument("path", type=TEXT)
@table_option
@click.option("--agent", "agent_id", type=NAME, required=True, metavar="ID", help="Who wants to write.")
@json_option
def check(path: str, root: Root, agent_id: str, as_json: bool) -> int:
    """Exit 1, naming the holder, if another agent's claim covers PATH. That may also be PATH#SYMBOL."""
    from roundtable.table.resolve import resolve_path

    resource = resolve_path(root.path, path)
    held = claims_against_agent(Store.of(root), resource, agent_id)
    if as_json:
        show_json({"resource_id": resource.id, "free": not held, "claims": [claim.record for claim in held]})
    for each in held:
        say(str(each))
    return int(bool(held))


@claims.command(hidden=True)
@click.option("--root", "path", type=click.Path(path_type=Path), default=".")
def hook(path: Path) -> int:
    """Claude Code's PreToolUse hook, which `mcp config claude --hooks` prints."""
    from roundtable.cli.hook import check_edit

    return check_edit(path)


def _show_claims(records: Iterable[Mapping[str, object]], columns: tuple[str, ...], as_json: bool) -> None:
    if as_json:
        show_json(list(records))
    else:
        show_rows([record[column] for column in columns] for record in records)


def _show_claim(record: ClaimRecord, as_json: bool) -> None:
    show_json(record) if as_json else _show_claims([record], _LINE, as_json)
