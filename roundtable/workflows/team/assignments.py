"""A team's tasks as the store holds them, and which of them can be given to an implementer."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import BaseModel, TypeAdapter

from roundtable.checks.acceptance import Acceptance, PlannedTestChange
from roundtable.checks.attention import Attention
from roundtable.config.schema import Tooling
from roundtable.table import claims, runs, tasks
from roundtable.table.claims import Claim, Holder
from roundtable.table.records import TaskRecord
from roundtable.table.resources import Resource
from roundtable_supervisor.clock import settled_time

RESOURCES, ATTENTION = TypeAdapter(list[Resource]), TypeAdapter(list[Attention])
ANSWERED = "a human has answered, and it waits for its implementer"


class PlannedTask(BaseModel):
    """One task of the chair's plan, with its resources resolved."""

    title: str
    body_md: str
    resources: list[Resource]
    depends_on: list[int]  # counting from 1
    test_changes: list[PlannedTestChange] = []
    after: list[str] = []  # the ids of the tasks of earlier plans that it depends on


@dataclass(frozen=True)
class Assignment:
    """A task, with what a team records about it beyond the task itself."""

    task: TaskRecord
    resources: list[Resource]
    attempt: int = 0  # 0 until it is first assigned, and one more each time that it is started over
    problem: str | None = None  # why it is blocked
    approval_id: str | None = None  # the approval that it waits for
    plan: PlannedTask | None = None  # as the chair wrote it, before any code; `resources` may grow later
    attention: list[Attention] = field(default_factory=list)  # if it is blocked, or done without a patch

    @property
    def id(self) -> str:
        return str(self.task["id"])

    @property
    def owner(self) -> str:
        return self.task["assigned_agent_id"] or ""

    @property
    def test_changes(self) -> list[PlannedTestChange]:
        """The existing tests that the chair said must change."""
        return self.plan.test_changes if self.plan else []

    @property
    def planned_text(self) -> str:
        """The task, with the files, folders and tests that the chair named for it."""
        resources = self.plan.resources if self.plan else self.resources
        paths = [each.path + "/" * (each.type == "directory") for each in resources]
        tests = [each.test for each in self.test_changes]
        return "\n".join([self.task["title"], self.task["body_md"], *paths, *tests])

    def acceptance(self, tooling: Tooling) -> Acceptance:
        """Return what the user and the chair have said about changing tests, before any judge has."""
        return Acceptance(allowed=tooling.allow_test_changes, planned=self.test_changes)

    def holder(self, seat: str) -> Holder:
        return Holder.seat(self.task["run_id"] or "", seat)

    @property
    def is_under_way(self) -> bool:
        """Whether the team has assigned it, and it is being worked on or reviewed."""
        return bool(self.attempt) and self.task["status"] in tasks.UNDER_WAY


def named(db: sqlite3.Connection, task_id: str) -> Assignment:
    return _assignment(db, tasks.get_task(db, task_id))


def for_run(db: sqlite3.Connection, run_id: str) -> list[Assignment]:
    """Return a run's tasks, the most urgent first."""
    return [_assignment(db, task) for task in tasks.list_tasks(db, {"run_id": run_id}, -1)]


def assignable(
    db: sqlite3.Connection, now: float, run_id: str, implementers: Collection[str], busy: dict[str, str]
) -> Iterator[tuple[Assignment, str]]:
    """Yield the tasks that can start now, each with a free implementer.

    `busy` maps each implementer that is at work to its task. Work that a crash or a halt cut off comes first,
    and goes back to the seat that has its edits.
    """
    free = [each for each in implementers if each not in busy]
    waiting = (each for each in for_run(db, run_id) if each.id not in busy.values())
    for assignment in sorted(waiting, key=lambda each: not each.is_under_way):
        if not free:
            return
        if not is_ready(db, assignment, implementers):
            continue
        seat = assignment.owner if assignment.owner in implementers else free[0]
        if seat in free and not blocking_claims(db, now, assignment, seat):
            free.remove(seat)
            yield assignment, seat
        elif seat in free and assignment.is_under_way:
            free.remove(seat)


def is_ready(db: sqlite3.Connection, assignment: Assignment, implementers: Collection[str]) -> bool:
    """Return whether the team could start a task, given a free seat and its claims."""
    task = assignment.task
    if task["waiting_for"] or task["session_id"]:  # a session means that an outside agent has taken it
        return False
    if task["status"] == "open":
        return not assignment.owner or assignment.owner in implementers
    if not (assignment.attempt and assignment.owner.startswith("implementer-")):
        return False
    if task["status"] != "blocked":
        return assignment.is_under_way
    if not assignment.approval_id:
        return assignment.problem == ""  # a resume gives it another chance
    return _is_answered(db, assignment.approval_id)


def _is_answered(db: sqlite3.Connection, approval_id: str | None) -> bool:
    query = "SELECT 1 FROM approvals WHERE id = ? AND status != 'requested'"
    return bool(approval_id and db.execute(query, (approval_id,)).fetchone())


def blocking_claims(
    db: sqlite3.Connection, now: float, assignment: Assignment, seat: str, more: Iterable[Resource] = ()
) -> list[Claim]:
    """Return the claims of others that conflict with a task's resources, or with `more`."""
    holder, wanted = assignment.holder(seat), [*assignment.resources, *more]
    found = (claim for each in wanted for claim in claims.conflicting(db, each, "write", holder))
    return [claim for claim in found if claim.expires_at > now and claim.task_id != assignment.id]


def is_blocked_by_seat(db: sqlite3.Connection, now: float, assignment: Assignment) -> bool:
    """Return whether a seat of some team holds a claim that this task needs."""
    return any(claim.is_held_by_seat for claim in blocking_claims(db, now, assignment, assignment.owner))


def current_task_id(db: sqlite3.Connection, run_id: str, seat: str) -> str | None:
    """Return the id of the task that a seat is working on, if any."""
    theirs = tasks.list_tasks(db, {"run_id": run_id, "assigned_agent_id": seat}, -1)
    return next((task["id"] for task in theirs if task["status"] in tasks.UNDER_WAY), None)


def stray_claims(db: sqlite3.Connection, run_id: str, seats: Collection[str]) -> list[Claim]:
    """Return the claims of seats that have no task.

    These never expire, because the runner keeps renewing every seat's claims.
    """
    held = claims.claims_where(
        db, "status = 'active' AND +run_id = ? AND +claim_type IN ('write', 'exclusive')", run_id
    )
    query = "SELECT assigned_agent_id FROM tasks WHERE run_id = ? AND status IN (?, ?)"
    idle = set(seats) - {row[0] for row in db.execute(query, (run_id, *tasks.UNDER_WAY))}
    return [claim for claim in held if claim.agent_id in idle and not claims.is_pinned(db, claim)]


def resume_hint(db: sqlite3.Connection, task_id: str | None) -> str:
    """Return a sentence on how to resume the team that has this task, or "" if that team has not stopped."""
    run = runs.find_table_run(db, tasks.run_of(db, task_id) or "")
    has_stopped = run and run["team"] and run["status"] not in ("active", "succeeded")
    return f"`roundtable run --resume --run {run['id']}` goes on with it." if run and has_stopped else ""


def _assignment(db: sqlite3.Connection, task: TaskRecord) -> Assignment:
    row = db.execute("SELECT * FROM assignments WHERE task_id = ?", (task["id"],)).fetchone()
    if not row:  # it did not come from the chair's plan
        return Assignment(task, [])
    resources = RESOURCES.validate_python(json.loads(row["resources"]))
    problem = ANSWERED if _is_answered(db, row["approval_id"]) else row["problem"]
    return Assignment(
        task,
        resources,
        attempt=row["take"],
        problem=problem,
        approval_id=row["approval_id"],
        plan=PlannedTask.model_validate_json(row["plan"]) if row["plan"] else None,
        attention=ATTENTION.validate_json(row["attention"] or "[]"),
    )


class OutsideWait(NamedTuple):
    """Why a task waits for someone outside the team."""

    text: str
    brief: str  # without the details that change while it waits, such as when a claim expires


def outside_wait(
    db: sqlite3.Connection, assignment: Assignment, implementers: Collection[str]
) -> OutsideWait | None:
    """Return what a task waits for outside the team, or None. Call it only while no seat is at work."""
    task = assignment.task
    if is_ready(db, assignment, implementers):
        if held := blocking_claims(db, settled_time(), assignment, assignment.owner):
            return OutsideWait(str(held[0]), held[0].who_holds_what)
        text = "another agent is ahead of it in the queue for its claims"
        return OutsideWait(text, text)
    is_taken = assignment.owner or task["status"] in tasks.UNDER_WAY
    if is_taken and assignment.owner not in implementers and task["status"] != "blocked":
        text = f"{assignment.id} belongs to {assignment.owner or 'an agent'}, who is not of the team"
        return OutsideWait(text, text)
    return None
