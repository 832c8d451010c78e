"""The input of a debate."""

from typing import ClassVar

from roundtable.config.debate_settings import DebateSettings
from roundtable.providers.turn import Turn
from roundtable.workflows.base.spec import RunSpec
from roundtable.workflows.debate.records import DebateParams
from roundtable.workspace.workspace import Workspace


class DebateSpec(RunSpec):
    kind: ClassVar[str] = "debate"

    params: DebateParams
    settings: DebateSettings
    seats: dict[str, list[Turn]]  # by agent
    personas: dict[str, str]  # each agent's own `prompt`
    workspaces: dict[str, Workspace]  # of the agents that see the repository; the first holds the snapshot

    @property
    def templates(self) -> dict[str, list[Turn]]:
        return self.seats
