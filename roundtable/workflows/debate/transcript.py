"""A debate's messages in order, and what can be worked out from them."""

from collections.abc import Iterable

from roundtable.workflows.debate.records import DebateParams, Message, MessageKind
from roundtable.workflows.debate.voting import Tally, tally

SKIPPED = "-skipped"  # ends the key of a message that stands in place of a turn


def turn_key(agent: str, round: int) -> str:
    """Return the name of an agent's turn, which is both its step and its message's key."""
    return f"round-{round}-{agent}"


class Transcript:
    """The messages of a debate, across all its parts (the first request and each extension)."""

    def __init__(self, params: DebateParams, messages: Iterable[Message] = ()) -> None:
        self._params = params
        self.messages: list[Message] = []
        self._keys: set[str] = set()
        self.extend(messages)

    def extend(self, messages: Iterable[Message]) -> None:
        """Append those of the messages that are new."""
        for message in messages:
            if message.key not in self._keys:
                self.messages.append(message)
                self._keys.add(message.key)

    def has(self, key: str) -> bool:
        return key in self._keys

    def of(self, kind: MessageKind, round: int | None = None) -> list[Message]:
        """Return the messages of one kind, in one round or in all."""
        return [each for each in self.messages if each.kind == kind and round in (None, each.round)]

    def in_current_part(self, kind: MessageKind) -> list[Message]:
        """Return the messages of one kind since the latest extension began, or all if there is none."""
        return [each for each in self.of(kind) if each.round >= self._params.first_round]

    def has_had_its_turn(self, agent: str, round: int) -> bool:
        """Return whether an agent's turn in this round is over, so that it is not asked again.

        An agent that was skipped is asked again at a resume, unless the debate went on without it.
        """
        key = turn_key(agent, round)
        if self.has(key) or not self.has(key + SKIPPED):
            return self.has(key)
        return any(
            turn.round > round or (turn.round == round and not self.has(turn.key + SKIPPED))
            for turn in self.of("turn")
        )

    def was_answered_later(self, skip: Message) -> bool:
        """Return whether a skipped turn was taken after all, at a resume."""
        return skip.key.endswith(SKIPPED) and self.has(skip.key.removesuffix(SKIPPED))

    def history(self) -> list[Message]:
        """Return the messages that models are shown.

        Ballots are left out: only the observer sees them, as a tally. A summary is shown once the debate has
        been extended after it.
        """
        last_summaries, latest = set(), None
        for message in self.messages:
            if message.kind == "summary":
                latest = message.key
            elif message.kind == "topic":
                last_summaries.add(latest)

        def is_shown(message: Message) -> bool:
            if message.kind == "skipped":
                return message.key.endswith(SKIPPED) and not self.was_answered_later(message)
            return message.key in last_summaries if message.kind == "summary" else message.kind != "ballot"

        return list(filter(is_shown, self.messages))

    @property
    def last_round(self) -> int:
        return max(message.round for message in self.messages)

    @property
    def final_answers(self) -> dict[str, str]:
        """Each speaker's last turn in this part, in speaking order."""
        last = {turn.agent: turn.text for turn in self.in_current_part("turn")}
        return {agent: last[agent] for agent in self._params.agents if agent in last}

    @property
    def tally(self) -> Tally | None:
        ballots = self.in_current_part("ballot")
        return tally(list(self.final_answers), ballots) if ballots else None
