"""`roundtable login`, which logs a CLI in for sandboxed seats."""

import click

from roundtable.cli.options import environment, root_option
from roundtable.cli.output import say, show
from roundtable.config.load import load_root_config
from roundtable.config.root import Root
from roundtable.config.sections import suggest
from roundtable.core.errors import ConfigError
from roundtable.doctor.login import log_in


@click.command()
@click.argument("provider")
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENTS]")
@root_option
def login(provider: str, arguments: tuple[str, ...], root: Root) -> None:
    """Run a CLI's own login, for sandboxed seats alone. Your own login is not touched.

    ARGUMENTS go to that login, as in `roundtable login codex -- --device-auth`.
    """
    env = environment()
    providers = load_root_config(root, env)[0].all_providers
    if provider not in providers:
        raise ConfigError(f"no provider is named `{provider}`; {suggest(provider, providers)}")
    folder = log_in(providers[provider], arguments, env, say)
    show(f"Sandboxed {providers[provider].cli_name} seats are logged in. To undo that, delete {folder}")
