"""Starting and steering debates."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from roundtable.client.actions.connection import Connection
from roundtable.client.launch import Launch
from roundtable.client.launch.debate import prepare_resume
from roundtable.client.operator import start_detached
from roundtable.core.errors import Refused
from roundtable.workflows.debate.lookup import DebateOutline
from roundtable.workflows.debate.preflight import DebatePreflight


@dataclass(frozen=True)
class Debater:
    """An agent that can take part in a debate."""

    name: str
    provider: str
    model: str | None
    prompt: str | None


@dataclass(frozen=True)
class AvailableAgents:
    """The agents that can debate at a root."""

    agents: list[Debater]
    description: str  # the same list, in words


def available_agents(connection: Connection) -> AvailableAgents:
    """Return the agents that can debate: the root's own, and the CLIs that are installed."""
    result = connection.use_tool("available_agents")
    return AvailableAgents([Debater(**agent) for agent in result["agents"]], result["text"])


def start_debate(
    connection: Connection,
    prompt: str,
    agents: Sequence[str],
    rounds: int = 1,
    *,
    blind: bool = False,
    vote: bool = False,
) -> str:
    """Start a debate, and return its id. It goes on in the background, and outlasts this process."""
    return _open(connection, prompt=prompt, agents=list(agents), rounds=rounds, blind=blind, vote=vote)


def extend_debate(connection: Connection, run_id: str, prompt: str, rounds: int = 1) -> str:
    """Give an ended debate a new question, with the same agents and its history. Return its id."""
    return _open(connection, prompt=prompt, rounds=rounds, sessionID=run_id)


def resume_debate(connection: Connection, run_id: str) -> None:
    """Finish a stopped debate in the background. No finished turn is repeated."""
    root, env = connection.root, connection.env
    if not isinstance(prepare_resume(root, DebatePreflight(root, env, lambda _: None), run_id), Launch):
        raise Refused(f"{run_id} has already concluded", code="debate_closed")
    start_detached(root, env, "debate", "--resume", run_id)


def interject(connection: Connection, run_id: str, text: str) -> DebateOutline:
    """Add the user's words to a running debate. The next speaker hears them."""
    return cast(DebateOutline, connection.use_tool("roundtable_say", sessionID=run_id, text=text))


def _open(connection: Connection, **arguments: object) -> str:
    # Without a new request id, the same question again would join the earlier debate.
    result = connection.use_tool("roundtable", **arguments, wait=False, request_id=secrets.token_hex(8))
    return str(result["sessionID"])
