"""Making the separate login that sandboxed seats share."""

import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from roundtable.config.provider import Provider
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.secrets import basic_environment
from roundtable.providers import cli_for, readiness
from roundtable.providers.cli.logins import login_folder
from roundtable.workspace.tree import remove_tree

_FOR_A_BROWSER = (
    r"BROWSER|NO_BROWSER|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|COLORTERM|SSH_\w+|GOOGLE_CLOUD_PROJECT"
)


def log_in(
    provider: Provider, arguments: Sequence[str], env: Mapping[str, str], say: Callable[[str], None]
) -> Path:
    """Returns its folder. If this login fails, an earlier one stays."""
    if provider.type != "cli":
        raise ConfigError("only a CLI logs in; an API takes the key that `api_key_env` names")
    cli = cli_for(provider)
    if not (login := cli.separate_login):
        raise ConfigError(f"Roundtable knows no login for `cli: {provider.cli}`; {cli.sandbox_login()}")
    readiness.require_installed(provider, env, readiness.HOST)
    folder = login_folder(str(provider.cli), env)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # In a new home, since this runs on the host, and seats can write to the folder.
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".new-", ignore_cleanup_errors=True) as home:
        if login.hint:
            say(login.hint)
        argv, made = [provider.program, *login.arguments, *arguments], Path(home, login.file)
        made.parent.mkdir(parents=True)
        status = subprocess.run(argv, cwd=home, env=_apart(provider, env) | {"HOME": home}).returncode
        if status or not made.is_file():
            why = f"ended with exit status {status}" if status else f"left no {made.name}"
            raise RoundtableError(f"the login {why}, so nothing has changed; {cli.sandbox_login()}")
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)
        if (file := login.file_in(folder)).is_dir() and not file.is_symlink():
            remove_tree(file)
        made.chmod(0o600)
        made.replace(file)
    return folder


def _apart(provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
    """With no way to the user's own login: not its folders, nor the desktop's keyring."""
    found = basic_environment({**env, **provider.env}, also=_FOR_A_BROWSER)
    return {
        name: value
        for name, value in found.items()
        if not (name.startswith("DBUS_") or (name.startswith("XDG_") and name.endswith("_HOME")))
    }
