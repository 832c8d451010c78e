"""All that a debate's conductor needs. It travels with the debate and stays in memory: it holds keys."""

from pydantic import BaseModel, ConfigDict

from roundtable.config.debate_settings import DebateSettings
from roundtable.config.schema import Budget
from roundtable.core.secrets import Redactor
from roundtable.providers.turn import Turn
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.debate.records import DebateParams
from roundtable.workspace.workspace import Workspace


class DebateSpec(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    run_id: str
    folder: ProjectFolder
    agenda: DebateParams
    settings: DebateSettings
    budget: Budget
    seats: dict[str, list[Turn]]  # with no prompt yet: for the provider, then for its fallback
    personas: dict[str, str]
    workspaces: dict[str, Workspace]  # by seat, of those that see the repository. The first is the source
    secrets: dict[str, str]
    warnings: list[str]

    @property
    def redact(self) -> Redactor:
        return Redactor(self.secrets)
