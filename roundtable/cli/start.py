"""`roundtable start` and `ps`"""

import click

from roundtable.calling import SUPERVISOR
from roundtable.cli import head_start
from roundtable.cli.common import DURATION, environment, json_option, root_option, show, show_json, table
from roundtable.cli.host import Host
from roundtable.errors import RoundtableError
from roundtable.keys import Redactor
from roundtable.root import Root


@click.command()
@root_option
@click.option("--interval", type=DURATION, default="1s", show_default=True, help="Between a run's ticks.")
@click.option("--address", metavar="HOST:PORT", help="In place of mcp.http_address. Port 0 is any free one.")
@click.option("--on-demand", is_flag=True, hidden=True)  # for `mcp stdio --autostart`
def start(root: Root, interval: float, address: str | None, on_demand: bool) -> None:
    """Serve MCP and supervise this root's runs, in the foreground, until Ctrl-C."""
    env = environment()
    if not root.folder.owner():
        head_start.launch(head_start.tree.FOR_A_RESIDENT, env)
    from roundtable.cli.resident import Residence, Resident  # `ps` does without
    from roundtable.config.root_schema import Address

    try:
        listen_at = Address.parse(address) if address else None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--address") from None
    residence = Residence(tick_s=interval if interval > 0 else 1, address=listen_at, any_port=on_demand)
    Resident(root, env, residence).serve(on_demand=on_demand)


@click.command()
@root_option
@json_option
def ps(root: Root, as_json: bool) -> None:
    """List the actors that are running for this root."""
    if not (owner := root.folder.owner()):
        raise RoundtableError(f"no supervisor is running for {root.path}; `roundtable start` runs one")
    if (children := Host(root.folder, {}, Redactor({})).glance(SUPERVISOR, "children", timeout=10)) is None:
        raise RoundtableError(f"{owner} does not answer")
    rows = [{key: child[key] for key in ("name", "pid", "state", "restarts")} for child in children]
    if as_json:
        show_json(rows)
    else:
        cells = [["-" if value is None else str(value) for value in row.values()] for row in rows]
        show(table([["NAME", "PID", "STATE", "RESTARTS"], *cells]))
