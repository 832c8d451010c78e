"""All that a team's conductor needs. It travels with the run and stays in memory: it holds keys."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from roundtable.config.cluster import Cluster
from roundtable.config.root_schema import TableRole
from roundtable.config.schema import Budget, Tooling
from roundtable.core.secrets import Redactor
from roundtable.providers.turn import Turn
from roundtable.sandbox.config import SandboxConfig
from roundtable.table.session_commands import Register
from roundtable.workflows.table.runner import TableSpec
from roundtable.workspace.workspace import Workspace


class Seat(BaseModel):
    id: str
    role: TableRole
    persona: str
    vendor: str
    turns: list[Turn]  # with no prompt yet: for the provider, then for its fallback
    workspace: Workspace
    session: Register

    @property
    def has_files(self) -> bool:
        return any(turn.mode != "answer" for turn in self.turns)

    @property
    def token(self) -> str | None:
        return next((turn.mcp.token for turn in self.turns if turn.mcp), None)


class TeamSpec(TableSpec):
    model_config = ConfigDict(hide_input_in_errors=True)

    root: Path
    goal: str
    auto: bool  # the chair plans, and the run ends when it can go no further
    branch: str | None  # None: it lands in the checkout
    budget: Budget
    seats: dict[str, Seat]
    workspace: Workspace  # has no files: it holds the run's commits
    tooling: Tooling
    sandbox: SandboxConfig
    cluster: Cluster | None = None
    copies: list[str]
    command_env: dict[str, str]
    secrets: dict[str, str]
    warnings: list[str]

    @property
    def redact(self) -> Redactor:
        return Redactor(self.secrets)

    def seated(self, role: TableRole) -> list[Seat]:
        return [seat for seat in self.seats.values() if seat.role == role]
