"""Which models wrote and reviewed each task of a run, and what came of it."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from roundtable.checks.acceptance import REFUSAL, is_a_refusal
from roundtable.checks.attention import Attention
from roundtable.checks.findings import Status
from roundtable.journal.follow_ups import follow_ups
from roundtable.journal.records import Run
from roundtable.views.stats.steps import Call, Effort, Model, Result, Step, steps_of
from roundtable.workflows.attempts.comparison import WRITING_STEP
from roundtable.workflows.attempts.records import CHOICE_STEP, SWITCH_STEP
from roundtable.workflows.pipeline import delivery
from roundtable.workflows.pipeline.user_input import UserInput
from roundtable.workflows.team import findings
from roundtable.workflows.team.step_names import TaskStep

_REVIEWING_STEP = re.compile(r"validate\b|[^/]+/review-")  # a pipeline's, or a team's
_PART = re.compile(r"\+(\d+)")  # see `in_part`
_TEAM_TASKS = """SELECT id, status, EXISTS (SELECT 1 FROM proposals WHERE task_id = tasks.id
                                            AND +status = 'applied') AS has_landed
                 FROM tasks WHERE run_id = ?"""


@dataclass
class Writing:
    """One model's work on a task."""

    effort: Effort = field(default_factory=Effort)
    answers: int = 0
    has_tried: bool = False
    is_passed_over: bool = False  # its attempt passed the tests, and another was chosen
    has_refused_tests: bool = False


@dataclass
class Reviewing:
    """One model's reviews of one author's changes for a task."""

    effort: Effort = field(default_factory=Effort)
    has_answered: bool = False
    findings: dict[object, Status] = field(default_factory=dict)  # one that is repeated has the same key


@dataclass
class Task:
    """A team's task, one part of a pipeline, or the change that `review` has read, which has no author."""

    began_at: float
    writing: dict[Model, Writing] = field(default_factory=lambda: defaultdict(Writing))
    # By author and reviewer.
    reviewing: dict[tuple[Model | None, Model], Reviewing] = field(
        default_factory=lambda: defaultdict(Reviewing)
    )
    landed_by: Model | None = None
    is_unfinished: bool = False  # it may still land


def tasks_of(db: sqlite3.Connection, run: Run) -> list[Task]:
    """Return the tasks of a run on which some model was called. A debate has none."""
    read = {"pipeline": _of_a_pipeline, "team": _of_a_team, "review": _of_a_review}.get(run.kind)
    return list(read(db, run)) if read else []


def _of_a_pipeline(db: sqlite3.Connection, run: Run) -> Iterator[Task]:
    """Yield a task for the run's first change, and one for each requirement that the user has added."""
    readers: dict[int, _TaskReader] = defaultdict(_TaskReader)
    for step in steps_of(db, run.id):
        if isinstance(step, Result) and step.name == delivery.STEP:
            readers[step.value.get("part", 0)].read(step)
        else:
            readers[int(found[1]) if (found := _PART.search(step.name)) else 0].read(step)
    user = UserInput([each for each in follow_ups(db, run.id) if each.kind == "requirement"])
    parts = [0, *(each.number for each in user.additions)]
    endings = [
        *((each.status_before, each.facts_before) for each in user.follow_ups),
        (run.status, run.facts),
    ]
    for part, (status, facts) in zip(parts, endings, strict=True):
        is_unfinished = part == parts[-1] and status not in ("succeeded", "failed", "cancelled")
        if facts.get("unaccepted") and status == "failed":
            readers[part].refuse_tests()
        yield from readers[part].finish(has_landed=status == "succeeded", is_unfinished=is_unfinished)


def _of_a_team(db: sqlite3.Connection, run: Run) -> Iterator[Task]:
    readers: dict[str, _TaskReader] = defaultdict(_TaskReader)
    for step in steps_of(db, run.id):
        readers[TaskStep.named(step.name).task_id].read(step)
    for task_id, status, has_landed in db.execute(_TEAM_TASKS, (run.id,)):
        if has_landed or status != "done":  # or else it needed no patch
            is_unfinished = status in ("open", "in_progress", "in_review") and run.status not in (
                "succeeded",
                "cancelled",
            )
            yield from readers[task_id].finish(
                has_landed=has_landed, is_unfinished=is_unfinished and not has_landed
            )


def _of_a_review(db: sqlite3.Connection, run: Run) -> Iterator[Task]:
    task, by_seat = Task(run.created_at), {}
    for call in (step for step in steps_of(db, run.id) if isinstance(step, Call)):
        reviewing = task.reviewing[None, call.model]
        reviewing.effort += call.effort
        if call.has_answered and call.name.startswith("review"):  # and not the mending of a test
            reviewing.has_answered, by_seat[call.seat] = True, reviewing
    for number, finding in enumerate(run.facts.get("findings", [])):
        for seat in by_seat.keys() & finding["agents"]:
            by_seat[seat].findings[number] = finding["status"]
    yield task


class _TaskReader:
    """Follows one task's steps, and credits each to the model whose change is the latest."""

    def __init__(self) -> None:
        self._task = Task(began_at=0)
        self._author: Model | None = None
        self._committed: Model | None = None  # the author of a pipeline's latest commit
        self._attempts: dict[int, Model] = {}
        self._votes: dict[str, Reviewing] = {}  # by step

    def read(self, step: Step) -> None:
        if isinstance(step, Call):
            self._read_call(step)
        elif step.name.endswith(CHOICE_STEP):
            self._read_choice(step.value["candidates"])
        elif step.name.endswith(SWITCH_STEP):  # the validator has refused the attempt before it
            self._choose(step.value["number"])
        elif step.name.endswith(f"/{findings.STEP}"):
            self._read_findings(step)
        elif step.name == delivery.STEP:
            if step.value.get("follows_refused_tests"):
                self.refuse_tests()
            self._committed = self._author
        elif self._author and _refuses_tests(step.value):
            self._task.writing[self._author].has_refused_tests = True

    def refuse_tests(self) -> None:
        """Record that the changed tests of a pipeline's latest commit were refused."""
        if self._committed:
            self._task.writing[self._committed].has_refused_tests = True

    def finish(self, *, has_landed: bool, is_unfinished: bool) -> Iterator[Task]:
        """Yield the task, unless no model was asked to write it."""
        self._task.landed_by, self._task.is_unfinished = self._author if has_landed else None, is_unfinished
        if self._task.writing:
            yield self._task

    def _read_call(self, call: Call) -> None:
        if found := WRITING_STEP.search(call.name):
            self._task.began_at = self._task.began_at or call.began_at
            writing = self._task.writing[call.model]
            writing.effort += call.effort
            writing.has_tried |= call.has_tried
            writing.answers += call.has_answered
            if call.has_answered and found[1]:
                self._attempts[int(found[1])] = call.model
            elif call.has_answered:
                self._author = call.model
        elif self._author and _REVIEWING_STEP.match(call.name):
            reviewing = self._task.reviewing[self._author, call.model]
            reviewing.effort += call.effort
            if call.has_answered:
                reviewing.has_answered, self._votes[call.name] = True, reviewing

    def _read_choice(self, best_first: list[dict[str, Any]]) -> None:
        for candidate in best_first:
            if model := self._attempts.get(candidate["number"]):
                writing = self._task.writing[model]
                writing.is_passed_over |= not candidate["problem"]
                writing.has_refused_tests |= REFUSAL in candidate["problem"]
        for model in set(self._attempts.values()):  # several attempts by one model are one try
            self._task.writing[model].answers -= list(self._attempts.values()).count(model) - 1
        self._choose(best_first[0]["number"])

    def _choose(self, attempt: int) -> None:
        self._author = self._attempts.get(attempt)
        if self._author:
            self._task.writing[self._author].is_passed_over = False

    def _read_findings(self, step: Result) -> None:
        if reviewing := self._votes.get(step.name.removesuffix(f"/{findings.STEP}")):
            for each in step.value["findings"]:
                key = (
                    step.value["proposal_id"],
                    step.value["revision"],
                    each["path"],
                    each["line"],
                    each["text"],
                )
                reviewing.findings[key] = each["status"]


def _refuses_tests(outcome: dict[str, Any]) -> bool:
    """Return whether the outcome of a team's review or landing sends a patch back with refused tests."""
    is_sent_back = outcome.get("fault") and not outcome.get("needs_review")
    return bool(is_sent_back) and any(
        is_a_refusal(Attention(**each)) for each in outcome.get("attention", [])
    )
