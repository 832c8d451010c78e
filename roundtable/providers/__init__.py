"""The model backends: agent CLIs in `cli/` and `acp/`, model APIs in `api/`, the embedded model in `local/`.

Each backend is one module, which only the process that calls it imports. `config/backends.py` lists them.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from roundtable.config.provider import Provider
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn

if TYPE_CHECKING:
    from roundtable.providers.cli.base import AgentCli


class Responder(Protocol):
    """What every backend implements: a module for an SDK, or a class for a CLI."""

    def answer(self, turn: Turn, folder: Path, stream: Stream) -> None:
        """Put the reply into `stream` as it arrives, calling `stream.check` regularly.

        Raises `ProviderError`. It never retries: the journal does that, so that every attempt is counted.
        """


def module_of(config: Provider) -> str:
    """Return the name of the module that implements a provider's backend."""
    if config.type == "acp":
        return f"{__name__}.acp.conversation"
    return ".".join(filter(None, (__name__, config.type, config.backend_name)))


def provider_for(config: Provider) -> Responder:
    """Import and return a provider's backend."""
    return cli_for(config) if config.has_tools else importlib.import_module(module_of(config))


def cli_for(config: Provider) -> "type[AgentCli]":
    """Import and return the class of a CLI provider."""
    if config.type == "acp":
        from roundtable.providers.acp.presets import PRESETS

        return PRESETS[config.backend_name]
    cli: type[AgentCli] = importlib.import_module(module_of(config)).CLI
    return cli
