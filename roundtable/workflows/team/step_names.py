"""The names of a task's steps, and the titles under which steps are shown to people."""

import sqlite3
from typing import NamedTuple, Self

from roundtable.journal.records import title


class TaskStep(NamedTuple):
    """The parts of a name of the form TASK[.ATTEMPT]/STAGE-ROUND[/...]. A part that is absent is empty."""

    task_id: str
    attempt: str
    stage: str
    round: str

    @classmethod
    def named(cls, name: str) -> Self:
        task, _, rest = name.partition("/")
        task_id, _, attempt = task.partition(".")
        stage, _, round = rest.partition("/")[0].partition("-")
        return cls(task_id, attempt, stage, round)


def attempt_name(task_id: str, attempt: int) -> str:
    """Return the part of a step's name that tells the task and the attempt at it."""
    return task_id if attempt == 1 else f"{task_id}.{attempt}"


def planning_step(stage: str, follow_up: int) -> str:
    """Return the name of a step of planning, at the run's start (0) or after one of the user's follow-ups."""
    return f"{stage}-{follow_up}" if follow_up else stage


def step_title(db: sqlite3.Connection, name: str) -> str:
    """Return a step's title. A team's step is named by its task's id, so the task's title replaces that."""
    step = TaskStep.named(name)
    task = db.execute("SELECT title FROM tasks WHERE id = ?", (step.task_id,)).fetchone()
    if not task:
        return title(name)
    stage = "debate" if "/debate/" in name else step.stage
    if "/attempt" in name:
        stage = name.split("/", 2)[2]
    return f"{stage}{'' if step.round in ('', '1') else f' (round {step.round})'}: {task['title']}"
