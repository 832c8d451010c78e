"""The models that may write for one seat."""

from collections.abc import Callable
from typing import Self, TypeVar

from pydantic import BaseModel

from roundtable.config.schema import Agent
from roundtable.providers.turn import Turn

A = TypeVar("A", bound=Agent)


class Lineup(BaseModel):
    """A seat's `attempts` and `escalate`. Each entry has its provider's request, then the fallback's."""

    attempts: list[list[Turn]] = []  # empty unless there are at least two
    escalate: list[list[Turn]] = []

    @classmethod
    def of(cls, agent: A, templates: Callable[[A], list[Turn]]) -> Self:
        attempts = agent.attempts if len(agent.attempts) > 1 else []  # a single one is the agent's own model
        return cls(
            attempts=[templates(agent.on(each)) for each in attempts],
            escalate=[templates(agent.on(each)) for each in agent.escalate],
        )

    @property
    def turns(self) -> list[Turn]:
        return [turn for turns in (*self.attempts, *self.escalate) for turn in turns]

    def attempt_on(self, provider: str, model: str) -> list[Turn] | None:
        """Return the requests of the attempt on this model, or None if the user has removed it."""
        matches = (it for it in self.attempts if (it[0].provider_name, it[0].model) == (provider, model))
        return next(matches, None)


def without_waiting(turn: Turn) -> Turn:
    """Return a request that does not wait for a usage limit to end, since other work would wait with it."""
    agent = turn.agent.model_copy(update={"on_usage_limit": "fallback"})
    return turn.model_copy(update={"agent": agent})
