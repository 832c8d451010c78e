"""`roundtable init`, which sets up a root."""

from pathlib import Path

import click

from roundtable.cli.detected import commands_as_json, show_commands
from roundtable.cli.options import environment, json_option, root_path_option
from roundtable.cli.output import short_path, show, show_json
from roundtable.config.load import load_mcp
from roundtable.config.root_schema import Mcp
from roundtable.doctor.starter_root import initialize, root_to_initialize, settings_of
from roundtable.gateway.manifest import generated_files


@click.command()
@root_path_option
@click.option("--force", is_flag=True, help="Overwrite the generated files. The database is kept.")
@json_option
def init(path: Path, force: bool, as_json: bool) -> None:
    """Write .roundtable/: the agents, set-up and tests that are found, the policy and the database."""
    env = environment()
    root = root_to_initialize(path, env, force=force)
    files = initialize(root, generated_files(root, Mcp() if force else load_mcp(root, env)), env, force=force)
    written, kept = [file for file in files if files[file]], [file for file in files if not files[file]]
    config = settings_of(root, env)
    agents, hosts = {key: agent.provider for key, agent in config.agents.items()}, config.sandbox.allow_hosts
    if as_json:
        made = {"root": root.path, "database": root.database, "written": written, "kept": kept}
        show_json(made | commands_as_json(config) | {"agents": agents, "allow_hosts": hosts})
        return
    for file in files:
        show(f"{'wrote' if file in written else 'kept '} {short_path(file)}")
    seats = ", ".join(f"{provider} as {key}" for key, provider in agents.items())
    show(f"  agents {seats or 'none written, so `do` chooses them each time'}")
    show_commands(config)
    if hosts:
        show(f"  hosts  {', '.join(hosts)}")
    show(f"Initialized {root.path}. Next: roundtable doctor")
