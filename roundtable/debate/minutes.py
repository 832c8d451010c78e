"""A transcript, and what follows from it."""

from collections.abc import Iterable

from roundtable.debate.records import Agenda, Remark, RemarkKind
from roundtable.debate.voting import Tally, tally


class Minutes:
    def __init__(self, agenda: Agenda, remarks: Iterable[Remark] = ()) -> None:
        self._agenda = agenda
        self.remarks: list[Remark] = []
        self._keys: set[str] = set()
        self.extend(remarks)

    def extend(self, remarks: Iterable[Remark]) -> None:
        for remark in remarks:
            self.remarks.append(remark)
            self._keys.add(remark.key)

    def has(self, key: str) -> bool:
        return key in self._keys

    def of(self, kind: RemarkKind, round: int | None = None) -> list[Remark]:
        return [each for each in self.remarks if each.kind == kind and round in (None, each.round)]

    def of_this_part(self, kind: RemarkKind) -> list[Remark]:
        return [each for each in self.of(kind) if each.round >= self._agenda.first_round]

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
