"""How much of a debate's prompt to mark for a provider's cache. A write that nobody reads is a loss."""

from collections.abc import Sequence

from roundtable.providers.caching import share_a_cache
from roundtable.providers.turn import Turn
from roundtable.workflows.debate.prompt_builder import PromptSpec
from roundtable.workflows.debate.spec import DebateSpec


def cache_points(spec: DebateSpec, asked: PromptSpec, turn: Turn, message_ends: list[int]) -> list[int]:
    """Return the ends of the messages that a later call will read, or that an earlier one has written."""
    if asked.role == "voter":  # each is shown other answers
        return []
    peers = {name for name, seat in spec.seats.items() if _start_alike(turn, seat[0])}
    if asked.role == "debater" and peers.intersection(_still_to_speak(spec, asked)):
        return message_ends
    # A peer's last prompt ended just before its last turn.
    for back, message in enumerate(reversed(asked.messages), start=1):
        if message.kind == "turn" and message.agent in peers:
            return message_ends[:-back]
    return []


def _start_alike(one: Turn, other: Turn) -> bool:
    """Return whether two seats have one cache, and are shown the same files."""
    return share_a_cache(one, other) and one.agent.context_chars == other.agent.context_chars


def _still_to_speak(spec: DebateSpec, asked: PromptSpec) -> Sequence[str]:
    """Return the seats that will be shown this history after the speaker that is `asked`."""
    params, round = spec.params, asked.values["round"]
    if round < params.last_round:
        return params.agents
    assert asked.agent
    is_blind = params.blind and round == params.first_round
    later = [] if is_blind else params.agents[params.agents.index(asked.agent) + 1 :]
    first = params.agents[0]  # the built-in observer borrows its provider, and is shown no files
    observer = params.observer or (None if spec.seats[first][0].agent.context_chars else first)
    return [*later, *filter(None, [observer])]
