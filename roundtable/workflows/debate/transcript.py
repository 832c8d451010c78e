"""A debate's messages in order, and what can be worked out from them."""

from collections.abc import Iterable

from roundtable.workflows.debate.records import DebateParams, Message, MessageKind
from roundtable.workflows.debate.voting import Tally, tally

SKIPPED = "-skipped"  # ends the key of a remark that stands in place of a turn


def turn_key(agent: str, round: int) -> str:
    """Return the name of an agent's turn, which is both its step and its message's key."""
    return f"round-{round}-{agent}"


class Transcript:
    """The messages of a debate, across all its parts (the first request and each extension)."""

    def __init__(self, agenda: DebateParams, remarks: Iterable[Message] = ()) -> None:
        self._agenda = agenda
        self.remarks: list[Message] = []
        self._keys: set[str] = set()
        self.extend(remarks)

    def extend(self, remarks: Iterable[Message]) -> None:
        for remark in remarks:
            self.remarks.append(remark)
            self._keys.add(remark.key)

    def has(self, key: str) -> bool:
        return key in self._keys

    def of(self, kind: MessageKind, round: int | None = None) -> list[Message]:
        """Return the messages of one kind, in one round or in all."""
        return [each for each in self.remarks if each.kind == kind and round in (None, each.round)]

    def of_this_part(self, kind: MessageKind) -> list[Message]:
        """Return the messages of one kind since the latest extension began."""
        return [each for each in self.of(kind) if each.round >= self._agenda.first_round]

    def has_had_its_turn(self, agent: str, round: int) -> bool:
        """Return whether an agent needs no turn in this round.

        One that was skipped is asked again at a resume, unless the debate went on without it.
        """
        key = turn_key(agent, round)
        if self.has(key) or not self.has(key + SKIPPED):
            return self.has(key)
        return any(
            turn.round > round or (turn.round == round and not self.has(turn.key + SKIPPED))
            for turn in self.of("turn")
        )

    def is_made_good(self, skip: Message) -> bool:
        """Return whether a skipped turn was taken after all, at a resume."""
        return skip.key.endswith(SKIPPED) and self.has(skip.key.removesuffix(SKIPPED))

    def history(self) -> list[Message]:
        """Return the messages that models are shown.

        Ballots are left out: only the observer sees them, as a tally. A summary is shown once the debate has
        been extended after it.
        """
        last_summaries, latest = set(), None
        for remark in self.remarks:
            if remark.kind == "summary":
                latest = remark.key
            elif remark.kind == "topic":
                last_summaries.add(latest)

        def is_shown(remark: Message) -> bool:
            if remark.kind == "skipped":
                return remark.key.endswith(SKIPPED) and not self.is_made_good(remark)
            return remark.key in last_summaries if remark.kind == "summary" else remark.kind != "ballot"

        return list(filter(is_shown, self.remarks))

    @property
    def last_round(self) -> int:
        return max(remark.round for remark in self.remarks)

    @property
    def final_answers(self) -> dict[str, str]:
        """Each speaker's last turn in this part, in speaking order."""
        last = {turn.agent: turn.text for turn in self.of_this_part("turn")}
        return {agent: last[agent] for agent in self._agenda.agents if agent in last}

    @property
    def tally(self) -> Tally | None:
        ballots = self.of_this_part("ballot")
        return tally(list(self.final_answers), ballots) if ballots else None
