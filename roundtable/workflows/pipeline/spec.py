"""All that a conductor needs. It travels with the run and stays in memory: it holds keys."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from roundtable.config.cluster import Cluster
from roundtable.config.schema import ProjectFile, Role
from roundtable.core.secrets import Redactor
from roundtable.providers.turn import Turn
from roundtable.sandbox import SandboxConfig
from roundtable.store.project_folder import ProjectFolder
from roundtable.workspace.workspace import Workspace


class ContextFile(BaseModel):
    name: str
    text: str


class PipelineSpec(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    config: ProjectFile
    folder_path: Path
    seats: dict[Role, list[Turn]]  # with no prompt yet: for the provider, then for its fallback
    documents: list[ContextFile]
    workspace: Workspace
    copies: list[str]  # copy_files, as paths from the top of the checkout
    command_env: dict[str, str]
    sandbox: SandboxConfig = SandboxConfig()  # for set-up, tests and experiments
    cluster: Cluster | None = None
    secrets: dict[str, str]
    warnings: list[str]

    @property
    def run_id(self) -> str:
        return self.workspace.run_id

    @property
    def redact(self) -> Redactor:
        return Redactor(self.secrets)

    @property
    def folder(self) -> ProjectFolder:
        return ProjectFolder(self.folder_path)
