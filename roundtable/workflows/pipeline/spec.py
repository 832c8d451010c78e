"""The input of a pipeline run."""

from pathlib import Path
from typing import ClassVar

from roundtable.config.context_files import ContextFile
from roundtable.config.schema import ProjectFile
from roundtable.config.task import GivenTests, TaskChoices
from roundtable.core.errors import ConfigError
from roundtable.executors.environment import TestSetup
from roundtable.journal.messages import Roster
from roundtable.journal.records import StoppedRun
from roundtable.providers.turn import Turn
from roundtable.workflows.attempts.lineup import Lineup
from roundtable.workflows.base.spec import RunSpec
from roundtable.workspace.workspace import Workspace

ENGINEERS_SESSION = "engineer"  # the name to give `session_file`, with the run's workspace


def engineers_home(workspace: Workspace) -> Path:
    """Return the folder in which the engineer's CLI keeps its sessions, if it cannot use the user's home."""
    return workspace.path.with_name(f"{workspace.path.name}.home")


class PipelineSpec(RunSpec):
    kind: ClassVar[str] = "pipeline"

    config: ProjectFile
    seats: dict[str, list[Turn]]  # by role
    lineup: Lineup = Lineup()  # the engineer's other models
    context_files: list[ContextFile]
    workspace: Workspace
    test_setup: TestSetup
    allowed_by_flag: list[str] = []  # the values of --allow-test-changes, which `config` includes
    before_resume: StoppedRun | None = None  # None for a new run
    caps_by_flag: dict[str, float] = {}  # those of --max-calls and --max-cost, which `budget` includes
    task: TaskChoices | None = None  # set for a run of `roundtable do`
    project_file: str | None = None  # set for any other

    @property
    def skips_plan(self) -> bool:
        return bool(self.task and self.task.skips_plan)

    @property
    def given_tests(self) -> GivenTests | None:
        return self.task.given_tests if self.task else None

    @property
    def templates(self) -> dict[str, list[Turn]]:
        return {
            seat: turns + (self.lineup.turns if seat == "engineer" else [])
            for seat, turns in self.seats.items()
        }

    @property
    def roster(self) -> Roster:
        authors = [seat for seat in self.seats if seat in ("proposer", "reviser", "engineer")]
        judges = [seat for seat in self.seats if seat not in authors]
        return Roster(seats=list(self.seats), authors=authors, judges=judges)

    def require_able_to_build(self) -> None:
        if self.config.project.read_in_place:
            raise ConfigError("a run with project.read_in_place builds nothing", fix="start one without it")
        for role in ("engineer", "validator"):
            if role not in self.seats:
                raise ConfigError(f"the plan cannot be built with no {role}", fix="add one under `agents`")
