"""The input of a review."""

from typing import ClassVar, Literal

from pydantic import BaseModel

from roundtable.config.task import TaskChoices
from roundtable.executors.environment import TestSetup
from roundtable.providers.turn import Turn
from roundtable.workflows.base.spec import RunSpec
from roundtable.workflows.review.change import Change
from roundtable.workspace.workspace import Workspace

FailOn = Literal["confirmed", "any", "never"]


class ReviewChoices(BaseModel):
    """What `review` was asked for, and what it found. It is stored with the run, and holds no secret."""

    change: Change
    reviewers: list[str]  # the names of agents or providers
    fail_on: FailOn = "confirmed"
    keys: TaskChoices  # for the keys of config.yaml that flags gave or that were found, as for `do`


class ReviewSpec(RunSpec):
    kind: ClassVar[str] = "review"

    choices: ReviewChoices
    seats: dict[str, list[Turn]]  # by reviewer
    workspace: Workspace  # holds the run's commits; the worktrees are in folders of its `path`
    test_setup: TestSetup
    caps_by_flag: dict[str, float] = {}  # those of --max-calls and --max-cost, which `budget` includes

    @property
    def templates(self) -> dict[str, list[Turn]]:
        return self.seats
