"""One call to a provider, with no supervisor around it."""

import threading
from dataclasses import dataclass

from roundtable.config.provider import Provider
from roundtable.config.schema import Agent
from roundtable.journal.budget import Allowance
from roundtable.journal.records import Failure, Usage
from roundtable.providers import provider_for, readiness
from roundtable.providers.failures import ProviderError
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn

SCHEMA = {
    "type": "object",
    "properties": {"verdict": {"type": "string"}},
    "required": ["verdict"],
    "additionalProperties": False,
}


@dataclass
class Asked:
    """The outcome of one call: what was streamed, the failure if any, and the usage."""

    stream: Stream
    failure: Failure | None
    usage: Usage
    turn: Turn

    @property
    def text(self):
        assert self.failure is None
        return self.stream.text

    @property
    def kind(self):
        return self.failure and self.failure.kind

    @property
    def tokens(self):
        return self.usage.input_tokens, self.usage.output_tokens, self.usage.cached_tokens


def ask(provider, folder, env, prompt="Say hello.", *, agent=None, allowance=None, **fields):
    """Make one call through a provider's adapter, and return its `Asked`."""
    config = Provider(**provider)
    turn = Turn(
        provider_name="p",
        provider=config,
        agent=Agent(provider="p", **agent or {}),
        env=readiness.environment_for(config, env),
        prompt=prompt if isinstance(prompt, list) else [prompt],
        **{"model": "m", "mode": "answer"} | fields,
    )
    stream, error = Stream(turn, Allowance(**allowance or {}), threading.Event()), None
    try:
        provider_for(config).answer(turn, folder, stream)
    except ProviderError as failure:
        error = failure
    return Asked(stream, error and error.failure, stream.usage(error), turn)
