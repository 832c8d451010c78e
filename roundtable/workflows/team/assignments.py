"""A team's tasks as the store holds them, and which of them can be handed out."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from pydantic import TypeAdapter

from roundtable.table import claims, runs, tasks
from roundtable.table.claims import Claim, Holder
from roundtable.table.records import TaskRecord
from roundtable.table.resources import Resource

RESOURCES = TypeAdapter(list[Resource])
ANSWERED = "a human has answered, and it waits for its implementer"


@dataclass(frozen=True)
class Assignment:
    task: TaskRecord
    resources: list[Resource]
    take: int = 0  # how often it has been begun afresh
    problem: str | None = None  # for which it was set aside
    approval_id: str | None = None  # that it waits for

    @property
    def id(self) -> str:
        return str(self.task["id"])

    @property
    def owner(self) -> str:
        return self.task["assigned_agent_id"] or ""

    def holder(self, seat: str) -> Holder:
        return Holder.seat(self.task["run_id"] or "", seat)

    @property
    def is_under_way(self) -> bool:
        return bool(self.take) and self.task["status"] in tasks.AT_WORK


def named(db: sqlite3.Connection, task_id: str) -> Assignment:
    return _of(db, tasks.named(db, task_id))


def of_a_run(db: sqlite3.Connection, run_id: str) -> list[Assignment]:
    """The most urgent first."""
    return [_of(db, task) for task in tasks.listed(db, {"run_id": run_id}, -1)]


def to_hand_out(
    db: sqlite3.Connection, now: float, run_id: str, implementers: Collection[str], busy: dict[str, str]
) -> Iterator[tuple[Assignment, str]]:
    """Each with a free implementer. `busy` has the task of each of the others.

    Work that a crash or a halt cut off comes first, and goes back to the seat that has its edits.
    """
    free = [each for each in implementers if each not in busy]
    waiting = (each for each in of_a_run(db, run_id) if each.id not in busy.values())
    for assignment in sorted(waiting, key=lambda each: not each.is_under_way):
        if not free:
            return
        if not is_ready(db, assignment, implementers):
            continue
        seat = assignment.owner if assignment.owner in implementers else free[0]
        if seat in free and not in_the_way(db, now, assignment, seat):
            free.remove(seat)
            yield assignment, seat
        elif seat in free and assignment.is_under_way:
            free.remove(seat)


def is_ready(db: sqlite3.Connection, assignment: Assignment, implementers: Collection[str]) -> bool:
    """But for its claims and a free seat."""
    task = assignment.task
    if task["waiting_for"] or task["session_id"]:  # the latter: somebody's own harness has taken it
        return False
    if task["status"] == "open":
        return not assignment.owner or assignment.owner in implementers
    if not (assignment.take and assignment.owner.startswith("implementer-")):
        return False
    if task["status"] != "blocked":
        return assignment.is_under_way
    if not assignment.approval_id:
        return assignment.problem == ""  # a resume gives it another chance
    return _is_answered(db, assignment.approval_id)


def _is_answered(db: sqlite3.Connection, approval_id: str | None) -> bool:
    query = "SELECT 1 FROM approvals WHERE id = ? AND status != 'requested'"
    return bool(approval_id and db.execute(query, (approval_id,)).fetchone())


def in_the_way(
    db: sqlite3.Connection, now: float, assignment: Assignment, seat: str, more: Iterable[Resource] = ()
) -> list[Claim]:
    holder, wanted = assignment.holder(seat), [*assignment.resources, *more]
    found = (claim for each in wanted for claim in claims.conflicting(db, each, "write", holder))
    return [claim for claim in found if claim.expires_at > now and claim.task_id != assignment.id]


def waits_for_a_seat(db: sqlite3.Connection, now: float, assignment: Assignment) -> bool:
    return any(claim.is_a_seats for claim in in_the_way(db, now, assignment, assignment.owner))


def task_in_hand(db: sqlite3.Connection, run_id: str, seat: str) -> str | None:
    theirs = tasks.listed(db, {"run_id": run_id, "assigned_agent_id": seat}, -1)
    return next((task["id"] for task in theirs if task["status"] in tasks.AT_WORK), None)


def stray_claims(db: sqlite3.Connection, run_id: str, seats: Collection[str]) -> list[Claim]:
    """Of seats with no task under way. Nothing else would end them, since a seat's claims are kept alive."""
    held = claims.claims_where(
        db, "status = 'active' AND +run_id = ? AND +claim_type IN ('write', 'exclusive')", run_id
    )
    query = "SELECT assigned_agent_id FROM tasks WHERE run_id = ? AND status IN (?, ?)"
    idle = set(seats) - {row[0] for row in db.execute(query, (run_id, *tasks.AT_WORK))}
    return [claim for claim in held if claim.agent_id in idle and not claims.is_pinned(db, claim)]


def how_to_go_on(db: sqlite3.Connection, task_id: str | None) -> str:
    """For a human who has just answered, if the team that asked has stopped."""
    run = runs.find_table_run(db, tasks.run_of(db, task_id) or "")
    has_stopped = run and run["team"] and run["status"] not in ("active", "succeeded")
    return f"`roundtable run --resume --run {run['id']}` goes on with it." if run and has_stopped else ""


def _of(db: sqlite3.Connection, task: TaskRecord) -> Assignment:
    row = db.execute("SELECT * FROM assignments WHERE task_id = ?", (task["id"],)).fetchone()
    if not row:  # it did not come from the chair's plan
        return Assignment(task, [])
    resources = RESOURCES.validate_python(json.loads(row["resources"]))
    problem = ANSWERED if _is_answered(db, row["approval_id"]) else row["problem"]
    return Assignment(task, resources, row["take"], problem, row["approval_id"])


def outsiders_of(db: sqlite3.Connection, assignment: Assignment, implementers: Collection[str]) -> str:
    """Who outside the team a task waits for, if anyone."""
    if is_ready(db, assignment, implementers):
        held = in_the_way(db, time.time(), assignment, assignment.owner)
        return str(held[0]) if held else "another agent is ahead of it in the line for its claims"
    is_theirs = assignment.owner or assignment.task["status"] in tasks.AT_WORK
    if is_theirs and assignment.owner not in implementers and assignment.task["status"] != "blocked":
        return f"{assignment.id} belongs to {assignment.owner or 'an agent'}, who is not of the team"
    return ""
