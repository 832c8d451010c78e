"""The JSON replies of a team's chair and voters. Unknown fields are ignored."""

import graphlib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from roundtable.agents.replies import AnyCase, MayBeNull
from roundtable.checks.acceptance import JudgedTestChange, PlannedTestChange
from roundtable.checks.findings import Finding
from roundtable.core.errors import InvalidReply, RoundtableError
from roundtable.core.text import one_line
from roundtable.landing.records import APPROVING
from roundtable.landing.replies import Vote
from roundtable.table.records import TaskRecord
from roundtable.table.resolve import resolve
from roundtable.table.resources import PATH_TYPES, Resource
from roundtable.workflows.team.assignments import PlannedTask
from roundtable.workflows.team.plans import TeamPlan

MAX_TASKS, MAX_RESOURCES = 200, 200
_TYPES = (*PATH_TYPES, "lock")

Text = Annotated[str, BeforeValidator(lambda said: said or "")]  # null counts as empty


class Task(BaseModel):
    title: str
    body_md: str
    resources: Annotated[list[str], MayBeNull] = []
    depends_on: Annotated[list[int], MayBeNull] = []
    test_changes: Annotated[list[PlannedTestChange], MayBeNull] = []


class Plan(BaseModel):
    tasks: list[Task]
    question: Text = ""  # with no tasks: why the goal cannot be done, or what the user must decide


class LaterTask(Task):
    after: Annotated[list[str], MayBeNull] = []  # the ids of earlier tasks that must land first


class LaterPlan(Plan):
    """A plan for an addition to a run that already has tasks."""

    tasks: list[LaterTask]  # type: ignore[assignment]
    cancel: Annotated[list[str], MayBeNull] = []  # the ids of unfinished tasks to give up


def _as_findings(said: Any) -> Any:
    """Read null as no findings, and a plain sentence as a finding without a test."""
    if not isinstance(said, list):
        return _as_findings([said]) if said else []
    return [{"text": each} if isinstance(each, str) else each for each in said]


class Ballot(BaseModel):
    """A seat's vote on a patch."""

    vote: Annotated[Vote, AnyCase]
    reason_md: Text
    test_changes: Annotated[list[JudgedTestChange], MayBeNull] = []
    findings: Annotated[list[Finding], BeforeValidator(_as_findings)] = []

    @property
    def approves(self) -> bool:
        return self.vote in APPROVING

    @property
    def objects(self) -> bool:
        return not self.approves and self.vote != "abstain"


def validate_plan(plan: Plan, root: Path, earlier: list[TaskRecord] | None = None) -> TeamPlan:
    """Return the plan with its resources resolved. For a later plan, `earlier` has the run's tasks.

    Raises `InvalidReply` with every fault at once, since the chair gets only one more try.
    """
    if len(plan.tasks) > MAX_TASKS or (not plan.tasks and earlier is None):
        size = f"{len(plan.tasks)} tasks" if plan.tasks else "no tasks"
        raise InvalidReply(f"the plan has {size}; give 1 to {MAX_TASKS}")
    known = {task["id"]: task for task in earlier or () if task["status"] != "cancelled"}
    cancel = plan.cancel if isinstance(plan, LaterPlan) else []
    tasks, faults = [], _dependency_faults(plan) + _cancellation_faults(cancel, known)
    for number, task in enumerate(plan.tasks, start=1):
        after = task.after if isinstance(task, LaterTask) else []
        faults += [
            f"task {number} comes after {one_line(each, 60)}, which is unknown or cancelled"
            for each in after
            if each not in known or each in cancel
        ]
        resources = []
        for resource_id in task.resources[:MAX_RESOURCES]:
            try:
                resources.append(_require_known_type(_resolve(root, resource_id, bool(earlier))))
            except (RoundtableError, OSError) as error:
                faults.append(f"task {number} names an unknown resource, {one_line(resource_id)}: {error}")
        if len(task.resources) > MAX_RESOURCES:
            faults.append(f"task {number} has over {MAX_RESOURCES} resources; name their directory")
        if not task.title.strip():
            faults.append(f"task {number} has no title")
        details = task.model_dump(exclude={"title", "resources"})
        tasks.append(
            PlannedTask(title=one_line(task.title, 500), resources=list(dict.fromkeys(resources)), **details)
        )
    if faults:
        raise InvalidReply("; ".join(faults[:10]))
    return TeamPlan(tasks=tasks, cancel={each: known[each]["title"] for each in cancel})


def _resolve(root: Path, resource_id: str, has_earlier_tasks: bool) -> Resource:
    """Resolve an id in the checkout. A symbol that only the run's branch may have stands for its file."""
    try:
        return resolve(root, resource_id)
    except RoundtableError:
        if not (has_earlier_tasks and resource_id.startswith("symbol:")):
            raise
    return resolve(root, f"file:{resource_id.removeprefix('symbol:').partition('#')[0]}")


def _cancellation_faults(cancel: list[str], known: dict[str, TaskRecord]) -> list[str]:
    unfinished = {task_id: task for task_id, task in known.items() if task["status"] != "done"}
    faults = [
        f"{one_line(each, 60)} is no unfinished task to cancel" for each in cancel if each not in unfinished
    ]
    return faults + [
        f"{task_id} depends on {needed}, which is to be cancelled; cancel both, or neither"
        for task_id, task in unfinished.items()
        for needed in task["waiting_for"]
        if needed in cancel and task_id not in cancel
    ]


def _require_known_type(resource: Resource) -> Resource:
    """Return the resource, or raise `InvalidReply` if its type is unknown.

    Elsewhere an unknown type is a named lock, but a chair that writes `function:add` means to claim code.
    """
    if resource.type not in _TYPES:
        raise InvalidReply(f"its type must be one of {', '.join(_TYPES)}")
    return resource


def _dependency_faults(plan: Plan) -> list[str]:
    needs = {number: task.depends_on for number, task in enumerate(plan.tasks, start=1)}
    faults = [
        f"task {number} depends on task {other}, but they run from 1 to {len(needs)}"
        for number in needs
        for other in needs[number]
        if other not in needs
    ]
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as cycle:
        faults.append(f"the tasks depend on each other in a cycle: {' → '.join(map(str, cycle.args[1]))}")
    return faults
