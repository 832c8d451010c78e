"""Checks whether a provider can be used, and finds its variables, login and model. It imports no SDK."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from roundtable.config.backends import SDKS
from roundtable.config.provider import Provider
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import basic_environment
from roundtable.providers import cli_for
from roundtable.providers.cli.launch_env import base_url_hosts
from roundtable.providers.cli.logins import login_folder
from roundtable.providers.local.weights import gguf_for
from roundtable.providers.probe import probe_as_seat
from roundtable.sandbox import require_sandbox
from roundtable.sandbox.config import SandboxConfig

HOST = SandboxConfig()


def require_usable(provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig = HOST) -> None:
    """Raise `ConfigError` if the provider lacks its key, its program or its sandbox login."""
    if name := provider.api_key_env:
        key = env.get(name, "").strip()
        if not key:
            # People paste the key itself here, and keys are rarely all capitals.
            variable = name if name.isupper() else "that api_key_env names"
            raise ConfigError(f"the variable {variable} is not set", fix="export the key in it")
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(
                f"the key in {name} holds a line break or a non-ASCII character", fix="copy it again"
            )
    if provider.has_tools:
        require_installed(provider, env, sandbox)
        if lacks_login(provider, env, sandbox):
            raise ConfigError(
                f"{provider.cli_name} has no login in the sandbox, where your own is never used",
                fix=cli_for(provider).sandbox_login_hint(provider),
            )


def require_installed(provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig) -> None:
    """Raise `ConfigError` if a CLI's program is missing from where it would run."""
    program, seat_env = provider.program, environment_for(provider, env, sandbox)
    if sandbox.kind != "container" and not shutil.which(program, path=seat_env.get("PATH", os.defpath)):
        where = "is not an executable file" if "/" in program else "is not on PATH"
        raise ConfigError(
            f"`{program}` {where}", fix=f"{cli_for(provider).install_hint}, or give its path in `binary`"
        )
    if sandbox.kind == "container":
        require_sandbox(sandbox)
        result = probe_as_seat(["/bin/sh", "-c", 'command -v "$0"', program], provider, seat_env, sandbox)
        why = f" ({result.first_line})" if result.first_line else ""
        if result.status != 0 and not result.is_not_found:
            raise ConfigError(f"a container of the image {sandbox.image} failed{why}")
        if result.is_not_found:
            raise ConfigError(
                f"the image {sandbox.image} has no `{program}`{why}",
                fix="add it to the Containerfile that `roundtable image` prints and build that, "
                "or name another image in `sandbox.image`",
            )


def lacks_login(provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig) -> bool:
    """Return whether a sandboxed seat is sure to have no login.

    It is False for a provider with `env`, `extra_args` or a base URL, whose server may need no login.
    """
    seat_env = environment_for(provider, env, sandbox)
    if sandbox.is_host or provider.env or provider.extra_args or base_url_hosts(seat_env, ()):
        return False
    return not separate_login(provider, env, sandbox) and cli_for(provider).needs_login(provider, seat_env)


def separate_login(provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig) -> Path | None:
    """Return the folder of the login that `roundtable login` saved, or None on the host or without one."""
    if sandbox.is_host or not (login := cli_for(provider).separate_login):
        return None
    folder = login_folder(provider.cli_name, env)
    return folder if login.file_in(folder).is_file() else None


def environment_for(
    provider: Provider, env: Mapping[str, str], sandbox: SandboxConfig = HOST
) -> dict[str, str]:
    """Return the variables of `env` that a call to this provider is given."""
    if provider.type == "api":
        return {name: env[name] for name in env if name == provider.api_key_env}
    if provider.type == "local":
        return basic_environment(env, also="PYTHONPATH")
    cli = cli_for(provider)
    return (cli.environment if sandbox.is_host else cli.sandbox_environment)(provider, env) | provider.env


def default_model(provider: Provider) -> str:
    """Return the model for an agent that names none. It is empty if the CLI or the server chooses."""
    if provider.model:
        return provider.model
    if server := provider.server:
        raise ConfigError(
            f"{provider.sdk} has no default model; set `model` to one that `{server.list_command}` shows"
        )
    if provider.sdk and SDKS[provider.sdk].is_open_protocol and provider.base_url:
        return ""
    return provider.backend.default_model


def local_weights(model: str, folder: Path, say: Callable[[str], None]) -> Path:
    """Return a model's GGUF file. `model` is a path from `folder`, or else a Hugging Face name."""
    path = folder / os.path.expanduser(model)  # noqa: PTH111
    return gguf_for(str(path) if path.exists() else model, say)
