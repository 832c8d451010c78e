"""The ways to reach a model: one module a backend, imported only by the process that uses it."""

import importlib
from pathlib import Path
from typing import Protocol

from roundtable.config import schema
from roundtable.providers.cli.base import AgentCli
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn


class Provider(Protocol):
    """What a backend offers: an SDK's module, or a CLI's class."""

    def answer(self, turn: Turn, folder: Path, stream: Stream) -> None:
        """Put the reply into `stream` as it arrives, and call `stream.check` all the while.

        Raises `ProviderError`. Makes no retries: those are the journal's, where they are counted.
        """


def module_of(config: schema.Provider) -> str:
    return ".".join(filter(None, (__name__, config.type, config.cli or config.sdk)))


def provider_for(config: schema.Provider) -> Provider:
    return cli_for(config) if config.type == "cli" else importlib.import_module(module_of(config))


def cli_for(config: schema.Provider) -> type[AgentCli]:
    cli: type[AgentCli] = importlib.import_module(module_of(config)).CLI
    return cli
