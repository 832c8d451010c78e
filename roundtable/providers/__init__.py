"""The ways to reach a model: one module a backend, imported only by the process that uses it."""

import importlib
from pathlib import Path
from typing import Protocol

from roundtable.config.provider import Provider
from roundtable.providers.cli.base import AgentCli
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn


class Responder(Protocol):
    """What a backend offers: an SDK's module, or a CLI's class."""

    def answer(self, turn: Turn, folder: Path, stream: Stream) -> None:
        """Put the reply into `stream` as it arrives, and call `stream.check` all the while.

        Raises `ProviderError`. Makes no retries: those are the journal's, where they are counted.
        """


def module_of(config: Provider) -> str:
    return ".".join(filter(None, (__name__, config.type, config.backend_name)))


def provider_for(config: Provider) -> Responder:
    return cli_for(config) if config.type == "cli" else importlib.import_module(module_of(config))


def cli_for(config: Provider) -> type[AgentCli]:
    cli: type[AgentCli] = importlib.import_module(module_of(config)).CLI
    return cli
