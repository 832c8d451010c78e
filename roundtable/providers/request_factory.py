"""Builds request templates from an agent's configuration. A template is a `Turn` with no prompt yet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from roundtable.config.backends import DEFAULT_LOCAL_MODEL
from roundtable.config.cluster import Cluster
from roundtable.config.provider import Provider
from roundtable.config.schema import Agent, Mode, Price
from roundtable.core.errors import ConfigError
from roundtable.core.text import listing
from roundtable.providers import cli_for, readiness
from roundtable.providers.pricing import has_a_known_cost
from roundtable.providers.turn import NamedAgent, Turn
from roundtable.sandbox.config import SandboxConfig


@dataclass(frozen=True)
class RequestFactory:
    """Builds the request templates for the agents of one run."""

    providers: Mapping[str, Provider]
    prices: Mapping[str, Price]
    env: Mapping[str, str]
    folder: Path  # the base for a local model's path, and the project whose named agents are used
    say: Callable[[str], None]
    fetch_models: bool = True
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)  # where its CLIs run
    cluster: Cluster | None = None  # if set, its nodes supply the keys, logins and models

    def require_usable(self, name: str) -> None:
        """Raise `ConfigError` if the provider cannot be used here. A cluster's nodes check their own."""
        if not self.cluster:
            readiness.require_usable(self.providers[name], self.env, self.sandbox)

    def templates(self, agent: Agent, mode_on: Callable[[str], Mode]) -> list[Turn]:
        """Return a template for the agent's provider, and then one for its fallback if it has one.

        `mode_on` gives the agent's mode on the provider of that name.
        """
        choices = [(agent.provider, agent.model)]
        if agent.fallback:
            choices.append((agent.fallback, self._fallback_model(agent, agent.fallback)))
        return [self._template(agent, name, model, mode_on(name)) for name, model in choices]

    def named_agent(self, turn: Turn, name: str) -> NamedAgent:
        """Return a reference to one of a CLI's own agents, or raise `ConfigError` if it can have none."""
        if not (turn.provider.has_tools and cli_for(turn.provider).has_named_agents):
            raise ConfigError(
                f"{turn.provider_name} has no agents of its own; use `prompt` in place of `agent`"
            )
        return NamedAgent(name=name, project=self.folder)

    def _fallback_model(self, agent: Agent, fallback: str) -> str:
        """Return the model for the agent's fallback provider, or "" for that provider's default.

        A fallback with no model set uses the agent's model, if both providers have the same backend.
        """
        first, second = self.providers[agent.provider], self.providers[fallback]
        return (
            agent.fallback_model or second.model or (agent.model if first.backend is second.backend else "")
        )

    def _template(self, agent: Agent, name: str, model: str, mode: Mode) -> Turn:
        provider, weights = self.providers[name], None
        sandbox = self.sandbox if provider.has_tools else SandboxConfig()  # without tools, no code is run
        model = model or readiness.default_model(provider)
        if provider.is_embedded and self.fetch_models and not self.cluster:
            weights = str(readiness.local_weights(model, self.folder, self.say))
        env = readiness.environment_for(provider, {} if self.cluster else self.env, sandbox)
        presumed_model = ""
        if provider.has_tools:  # a sandboxed CLI cannot read the user's own settings
            presumed_model = cli_for(provider).presumed_model(model, provider, env if sandbox.is_host else {})
        return Turn(
            provider_name=name,
            provider=provider,
            agent=Agent.model_validate(agent.model_dump(include=set(Agent.model_fields))),
            model=model,
            mode=mode,
            env=env,
            price=self.prices.get(model),
            other_prices=dict(self.prices) if provider.has_tools else {},
            presumed_model=presumed_model,
            weights=weights,
            sandbox=sandbox,
            cluster=self.cluster,
            login=None if self.cluster else readiness.separate_login(provider, self.env, sandbox),
        )


def small_model_warnings(seats: Mapping[str, list[Turn]]) -> list[str]:
    """Return a warning if any seat uses the default embedded model."""
    is_used = any(turn.model == DEFAULT_LOCAL_MODEL for turns in seats.values() for turn in turns)
    warning = f"{DEFAULT_LOCAL_MODEL} is a very small model: use it to try Roundtable, not to judge code"
    return [warning] if is_used else []


def price_warnings(seats: Mapping[str, list[Turn]]) -> list[str]:
    """Return a warning that lists the seats whose model has no price, if there are any."""
    unpriced = [
        f"{seat} ({turn.model or turn.presumed_model or turn.provider_name})"
        for seat, turns in seats.items()
        for turn in turns
        if not has_a_known_cost(turn)
    ]
    warning = (
        f"no price for {listing(dict.fromkeys(unpriced))}: unless the provider reports a cost, these "
        "calls are outside the total and max_cost_usd. Add the models to a `pricing` file"
    )
    return [warning] if unpriced else []
