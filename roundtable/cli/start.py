"""`roundtable start`, which runs the daemon in the foreground, and `ps`, which lists its actors."""

from functools import partial

import click

from roundtable.cli.options import DURATION, environment, json_option, root_option
from roundtable.cli.output import format_table, show, show_json
from roundtable.client import prefork
from roundtable.client.supervisor import SupervisorClient
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.store.rpc import SUPERVISOR


@click.command()
@root_option
@click.option("--interval", type=DURATION, default="1s", show_default=True, help="Between a run's ticks.")
@click.option("--address", metavar="HOST:PORT", help="In place of mcp.http_address. Port 0 is any free one.")
@click.option("--trust", is_flag=True, help="Take issues under a config.yaml that came with the repository.")
@click.option("--on-demand", is_flag=True, hidden=True)  # for `mcp stdio --autostart`
def start(root: Root, interval: float, address: str | None, trust: bool, on_demand: bool) -> None:
    """Serve MCP and supervise this root's runs, in the foreground, until Ctrl-C.

    With forge.label set, it also takes each issue that has that label to a pull request.
    """
    env = environment()
    if not root.folder.owner():
        prefork.launch(prefork.tree.modules_for_daemon(), env)
    from roundtable.cli.log import Log
    from roundtable.client.daemon import Daemon, DaemonOptions  # late, since `ps` does not need them
    from roundtable.config.root_schema import Address
    from roundtable.views.store import Store

    try:
        listen_at = Address.parse(address) if address else None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--address") from None
    if trust:
        from roundtable.repo.trust import require_trust

        require_trust(root, env, trust=True)
    tick_s = interval if interval > 0 else 1
    options = DaemonOptions(tick_s=tick_s, address=listen_at, any_port=on_demand, takes_issues=not on_demand)
    Daemon(root, env, options, partial(Log, Store.of(root), to_stderr=False)).serve(on_demand=on_demand)


@click.command()
@root_option
@json_option
def ps(root: Root, as_json: bool) -> None:
    """List the actors that are running for this root."""
    if not (owner := root.folder.owner()):
        raise RoundtableError(f"no supervisor is running for {root.path}; `roundtable start` runs one")
    if (
        children := SupervisorClient(root.folder, {}, Redactor({})).try_call(
            SUPERVISOR, "children", timeout=10
        )
    ) is None:
        raise RoundtableError(f"{owner} does not answer")
    rows = [{key: child[key] for key in ("name", "pid", "state", "restarts")} for child in children]
    if as_json:
        show_json(rows)
    else:
        cells = [["-" if value is None else str(value) for value in row.values()] for row in rows]
        show(format_table([["NAME", "PID", "STATE", "RESTARTS"], *cells]))
