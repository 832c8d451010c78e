"""Creates the separate login that sandboxed seats share, for `roundtable login`."""

import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from roundtable.config.provider import Provider
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.folders import remove_tree
from roundtable.core.secrets import basic_environment
from roundtable.providers import cli_for, readiness
from roundtable.providers.cli.logins import login_folder

_BROWSER_VARIABLES = (
    r"BROWSER|NO_BROWSER|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|COLORTERM|SSH_\w+|GOOGLE_CLOUD_PROJECT"
)


def log_in(
    provider: Provider, arguments: Sequence[str], env: Mapping[str, str], say: Callable[[str], None]
) -> Path:
    """Run a CLI's login command, and return the folder where the login is saved.

    If the command fails, any earlier login is kept.
    """
    if not provider.has_tools:
        raise ConfigError("only a CLI logs in; an API takes the key that `api_key_env` names")
    cli = cli_for(provider)
    if not (login := cli.separate_login):
        raise ConfigError(
            f"Roundtable knows no login for `{provider.cli_name}`; {cli.sandbox_login_hint(provider)}"
        )
    readiness.require_installed(provider, env, readiness.HOST)
    folder = login_folder(provider.cli_name, env)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Use a new home folder: this runs on the host, and seats could have planted files in the login folder.
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".new-", ignore_cleanup_errors=True) as home:
        if login.hint:
            say(login.hint)
        argv, new_file = [provider.program, *login.arguments, *arguments], Path(home, login.file)
        new_file.parent.mkdir(parents=True)
        status = subprocess.run(
            argv, cwd=home, env=_isolated_environment(provider, env) | {"HOME": home}
        ).returncode
        if status or not new_file.is_file():
            why = f"ended with exit status {status}" if status else f"left no {new_file.name}"
            raise RoundtableError(
                f"the login {why}, so nothing has changed; {cli.sandbox_login_hint(provider)}"
            )
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)
        if (file := login.file_in(folder)).is_dir() and not file.is_symlink():
            remove_tree(file)
        new_file.chmod(0o600)
        new_file.replace(file)
    return folder


def _isolated_environment(provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
    """Return the login command's variables, without those that lead to the user's own login or keyring."""
    found = basic_environment({**env, **provider.env}, also=_BROWSER_VARIABLES)
    return {
        name: value
        for name, value in found.items()
        if not (name.startswith("DBUS_") or (name.startswith("XDG_") and name.endswith("_HOME")))
    }
