from typing import ClassVar

from roundtable.providers.turn import Turn
from roundtable.workflows.base.spec import RunSpec


class PollSpec(RunSpec):
    kind: ClassVar[str] = "poll"

    question: str
    seats: dict[str, list[Turn]]

    @property
    def templates(self):
        return self.seats
