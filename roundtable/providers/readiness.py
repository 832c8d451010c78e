"""Whether a provider can be used, and the first part of any turn with it. Imports no SDK."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from roundtable.config.schema import DEFAULT_LOCAL_MODEL, Provider
from roundtable.errors import ConfigError
from roundtable.keys import basic_environment
from roundtable.providers import cli_for
from roundtable.providers.local.weights import gguf_for
from roundtable.sandbox.cell import Cell

HOST = Cell()
_DEFAULT_MODELS = {
    "openai_compat": "gpt-5.5",
    "anthropic": "claude-sonnet-5-6",
    "gemini": "gemini-flash-latest",
}


def require_usable(provider: Provider, env: Mapping[str, str], cell: Cell = HOST) -> None:
    if name := provider.api_key_env:
        key = env.get(name, "").strip()
        if not key:
            # People paste the key itself here, and keys are rarely all capitals.
            variable = name if name.isupper() else "that api_key_env names"
            raise ConfigError(f"the variable {variable} is not set; export the key in it")
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"the key in {name} holds a line break or a non-ASCII character; copy it again")
    if provider.type == "cli" and cell.kind != "container":
        cli, seat_env = cli_for(provider), environment_for(provider, env)
        if not shutil.which(provider.program, path=seat_env.get("PATH", os.defpath)):
            where = "is not an executable file" if "/" in provider.program else "is not on PATH"
            raise ConfigError(f"`{provider.program}` {where}; {cli.install}, or give its path in `binary`")


def environment_for(provider: Provider, env: Mapping[str, str]) -> dict[str, str]:
    if provider.type == "api":
        return {name: env[name] for name in env if name == provider.api_key_env}
    if provider.type == "local":
        return basic_environment(env, also="PYTHONPATH")
    return cli_for(provider).environment(provider, env) | provider.env


def default_model(provider: Provider) -> str:
    """Empty where the backend chooses, as a CLI or a one-model server does."""
    if provider.model or provider.type == "cli":
        return provider.model
    if provider.type == "local":
        return DEFAULT_LOCAL_MODEL
    if provider.sdk == "ollama":
        raise ConfigError("ollama has no default model; set `model` to one that `ollama list` shows")
    return "" if provider.sdk == "openai_compat" and provider.base_url else _DEFAULT_MODELS[str(provider.sdk)]


def local_weights(model: str, folder: Path, say: Callable[[str], None]) -> Path:
    """A name that could be a path beside the project file or a hub's is a path if it exists."""
    path = folder / os.path.expanduser(model)  # noqa: PTH111
    return gguf_for(str(path) if path.exists() else model, say)
