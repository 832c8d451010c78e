"""The input of a pipeline run."""

from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel

from roundtable.config.schema import ProjectFile
from roundtable.executors.environment import TestSetup
from roundtable.journal.records import StoppedRun
from roundtable.providers.turn import Turn
from roundtable.workflows.base.spec import RunSpec
from roundtable.workspace.workspace import Workspace

ENGINEERS_SESSION = "engineer"  # the name to give `session_file`, with the run's workspace


def engineers_home(workspace: Workspace) -> Path:
    """Return the folder in which the engineer's CLI keeps its sessions, if it cannot use the user's home."""
    return workspace.path.with_name(f"{workspace.path.name}.home")


class ContextFile(BaseModel):
    """One of the project's `context_files`, as the seats are shown it."""

    name: str
    text: str


class PipelineSpec(RunSpec):
    kind: ClassVar[str] = "pipeline"

    config: ProjectFile
    seats: dict[str, list[Turn]]  # by role
    context_files: list[ContextFile]
    workspace: Workspace
    test_setup: TestSetup
    allowed_by_flag: list[str] = []  # the values of --allow-test-changes, which `config` includes
    before_resume: StoppedRun | None = None  # None for a new run

    @property
    def templates(self) -> dict[str, list[Turn]]:
        return self.seats
