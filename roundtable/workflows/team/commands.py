"""A team's writes. A task changes hands together with its claims, in one transaction."""

import json
import sqlite3
from typing import Any, Literal

from pydantic import BaseModel

from roundtable.config.schema import Budget
from roundtable.core.errors import Refused
from roundtable.journal.commands import EndRun, StepKey, begin_epoch
from roundtable.journal.records import UNFINISHED, find_run
from roundtable.landing.proposal_commands import Reject
from roundtable.store import events, tokens
from roundtable.store.events import emit
from roundtable.store.rows import insert, new_id
from roundtable.store.writer import Command
from roundtable.table import claim_queue, claims, sessions, tasks
from roundtable.table.resources import Resource
from roundtable.table.session_commands import Register
from roundtable.workflows.team import assignments
from roundtable.workflows.team.assignments import RESOURCES, Assignment


class _OfASitting(Command):
    run_id: str
    epoch: str

    def require_the_floor(self, db: sqlite3.Connection) -> None:
        run = find_run(db, self.run_id)
        if not run or (run.status, run.epoch) != ("running", self.epoch):
            raise Refused(f"run {self.run_id} is no longer running", code="run_not_running")


class KeepAlive(_OfASitting):
    """Seats and their claims last while a conductor says so, through a night's usage limit too."""

    kind = "team.keep_alive"
    is_heartbeat = True
    sessions: list[Register]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        self.require_the_floor(db)
        for session in self.sessions:
            session.apply(db, now)


class ReleaseStrayClaims(_OfASitting):
    kind = "team.sweep"
    seats: list[str]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        self.require_the_floor(db)
        for claim in assignments.stray_claims(db, self.run_id, self.seats):
            claims.move(db, now, claim, "released", "system", "its seat has no task")
        claim_queue.grant_waiting(db, now)


class TakeUp(_OfASitting):
    """Replies whether there is a run to conduct. A restarted conductor, with its sitting, changes nothing."""

    kind = "team.take_up"
    budget: Budget
    bearers: dict[str, tuple[str, str]]  # by token's digest: the agent, and its role

    def apply(self, db: sqlite3.Connection, now: float) -> bool:
        run = find_run(db, self.run_id)
        if not run or run.status not in UNFINISHED or run.epoch == self.epoch:
            return bool(run and run.status == "running")
        begin_epoch(db, run, self.epoch, self.budget, now)
        tokens.reissue(db, run.id, self.bearers)
        db.execute(
            """UPDATE assignments SET problem = '' WHERE problem IS NOT NULL AND approval_id IS NULL
               AND task_id IN (SELECT id FROM tasks WHERE run_id = ?)""",
            (run.id,),
        )
        emit(db, now, events.TeamAcquired(run_id=run.id))
        return True


class ReleaseRun(_OfASitting):
    """No call can begin after this. With no `ending`, the run stays active for the next conductor."""

    kind = "team.stand_down"
    ending: EndRun | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        run = find_run(db, self.run_id)
        if not run or run.epoch not in (self.epoch, ""):  # a cancel leaves it blank
            return
        if self.ending and run.epoch:
            self.ending.apply(db, now)
        db.execute("UPDATE runs SET sitting = '' WHERE id = ?", (run.id,))
        for assignment in assignments.of_a_run(db, run.id):
            if assignment.is_under_way:
                _release(db, now, assignment, "its run has stopped")
        living = "SELECT * FROM sessions WHERE id = ?1 || '/' || agent_id AND ended_at IS NULL"
        for session in db.execute(living, (run.id,)).fetchall():
            sessions.close_session(db, now, session, "ended")
        claim_queue.grant_waiting(db, now)


class PlannedTask(BaseModel):
    title: str
    body_md: str
    resources: list[Resource]
    depends_on: list[int]  # counting from 1


class AdoptPlan(_OfASitting):
    kind = "team.adopt_plan"
    chair: str
    tasks: list[PlannedTask]
    notes: dict[str, str]  # by role: what every implementer is told

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        self.require_the_floor(db)
        adopting = """UPDATE runs SET facts = json_set(facts, '$.notes', json(?))
                      WHERE id = ? AND json_extract(facts, '$.notes') IS NULL"""
        if not db.execute(adopting, (json.dumps(self.notes), self.run_id)).rowcount:
            return
        usual: dict[str, Any] = {"priority": 0, "risk": "normal", "assigned_agent_id": None, "depends_on": []}
        ids = [
            tasks.CreateTask(
                title=task.title, body_md=task.body_md, run_id=self.run_id, actor=self.chair, **usual
            ).apply(db, now)["id"]
            for task in self.tasks
        ]
        for task_id, task in zip(ids, self.tasks, strict=True):
            _save(db, task_id, resources=RESOURCES.dump_json(task.resources).decode())
            for number in dict.fromkeys(task.depends_on):
                insert(db, "task_needs", task_id=task_id, needs=ids[number - 1])


class AssignTasks(_OfASitting):
    """Give ready tasks, with their claims, to free implementers. Replies with those tasks' ids."""

    kind = "team.hand_out"
    implementers: list[str]
    busy: dict[str, str]

    def apply(self, db: sqlite3.Connection, now: float) -> list[str]:
        self.require_the_floor(db)
        handed = []
        for assignment, seat in assignments.to_hand_out(db, now, self.run_id, self.implementers, self.busy):
            is_afresh = assignment.task["status"] == "open" or seat != assignment.owner
            if is_afresh:
                _release(db, now, assignment, "its task has been begun afresh")
                _close_proposals(db, now, assignment, "its task has been begun afresh")
            if _claim(db, now, assignment, seat, assignment.resources):
                _save(db, assignment.id, take=assignment.take + is_afresh, problem=None, approval_id=None)
                if is_afresh or not assignment.is_under_way:
                    tasks.set_status(db, now, assignment.task, "in_progress", seat, "system")
                handed.append(assignment.id)
        return handed


class _OfATask(_OfASitting):
    task_id: str
    take: int

    def assignment(self, db: sqlite3.Connection) -> Assignment:
        self.require_the_floor(db)
        assignment = assignments.named(db, self.task_id)
        if assignment.take != self.take:
            raise Refused(f"{self.task_id} has been begun afresh", code="task_restarted")
        return assignment


class Advance(_OfATask):
    kind = "team.advance"
    status: Literal["in_progress", "in_review"]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        assignment = self.assignment(db)
        if assignment.is_under_way and assignment.task["status"] != self.status:
            tasks.set_status(db, now, assignment.task, self.status, assignment.owner, assignment.owner)


class ExtendClaims(_OfATask):
    """Claim the files that a patch touches beyond its task's resources. Replies whether it holds them all.

    If it has to wait, it holds nothing meanwhile, so two tasks that want each other's file cannot deadlock.
    """

    kind = "team.widen"
    paths: list[str]

    def apply(self, db: sqlite3.Connection, now: float) -> bool:
        assignment = self.assignment(db)
        wanted = list(
            dict.fromkeys([*assignment.resources, *(Resource("file", each) for each in self.paths)])
        )
        if is_held := _claim(db, now, assignment, assignment.owner, wanted):
            _save(db, assignment.id, resources=RESOURCES.dump_json(wanted).decode())
        else:
            _release(db, now, assignment, "it waits for more, and asks for all at once")
        return is_held


class ReleaseTask(_OfATask):
    """Its implementer is free again, and so is all that it had claimed."""

    kind = "team.put_down"
    has_landed: bool = False
    problem: str | None = None
    approval_id: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        assignment = self.assignment(db)
        task, owner = assignment.task, assignment.owner
        if self.has_landed or task["status"] in tasks.FINISHED:
            _close_proposals(db, now, assignment, "its task is over")
        _release(db, now, assignment, "its task has been put down")
        if assignment.is_under_way and self.has_landed:
            tasks.set_status(db, now, task, "done", owner, "system")
        elif assignment.is_under_way and self.problem:
            _save(db, assignment.id, problem=self.problem, approval_id=self.approval_id)
            tasks.set_status(db, now, task, "blocked", owner, "system")
            event = events.TaskSetAside(
                run_id=self.run_id,
                actor_id=owner,
                task_id=assignment.id,
                title=task["title"],
                reason=self.problem[:1000],
            )
            emit(db, now, event)


class DropStep(Command):
    """Of work that calls no model, and has stopped short of a result."""

    kind = "team.drop_step"
    key: StepKey

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        query = "DELETE FROM steps WHERE run_id = ? AND name = ? AND attempt = ? AND status = 'open'"
        if db.execute(query, tuple(dict(self.key).values())).rowcount:
            emit(db, now, events.StepDropped(**dict(self.key)))


COMMANDS = (
    KeepAlive,
    ReleaseStrayClaims,
    TakeUp,
    ReleaseRun,
    AdoptPlan,
    AssignTasks,
    Advance,
    ExtendClaims,
    ReleaseTask,
    DropStep,
)


def _save(db: sqlite3.Connection, task_id: str, **columns: Any) -> None:
    db.execute("INSERT OR IGNORE INTO assignments (task_id) VALUES (?)", (task_id,))
    changes = ", ".join(f"{column} = :{column}" for column in columns)
    db.execute(f"UPDATE assignments SET {changes} WHERE task_id = :task_id", columns | {"task_id": task_id})


def _claim(
    db: sqlite3.Connection, now: float, assignment: Assignment, seat: str, resources: list[Resource]
) -> bool:
    """All or none. They have no base hash: a landing merges, and the checkout may not be its target."""
    held = claims.claims_where(
        db,
        "task_id = ? AND status = 'active' AND +agent_id = ? AND expires_at > ? AND +claim_type = 'write'",
        *(assignment.id, seat, now),
    )
    lacking = [each for each in resources if each not in {claim.resource for claim in held}]
    if not lacking:
        return True
    petition = claim_queue.ClaimRequest(
        wishes=[claim_queue.ClaimItem(resource=resource, claim_type="write") for resource in lacking],
        **assignment.holder(seat)._asdict(),
        task_id=assignment.id,
        run_id=assignment.task["run_id"],
        rationale=assignment.task["title"],
        resume_policy="hold",
        ttl_seconds=claims.DEFAULT_TTL_S,
    )
    waiter = claim_queue.Waiter(new_id("ticket"), petition, until=now)
    claim_queue.grant_waiting(db, now, waiter)
    return bool(waiter.granted)


def _release(db: sqlite3.Connection, now: float, assignment: Assignment, reason: str) -> None:
    """Also those that its seat took by itself, naming no task or another."""
    theirs = "agent_id = ? AND status IN ('active', 'suspended') AND +task_id IS NOT ? AND +run_id = ?"
    held = claims.claims_where(db, "task_id = ? AND status IN ('active', 'suspended')", assignment.id)
    if assignment.is_under_way or assignment.task["status"] in tasks.FINISHED:
        held += claims.claims_where(db, theirs, assignment.owner, assignment.id, assignment.task["run_id"])
    for claim in held:
        if not claims.is_pinned(db, claim):
            claims.move(db, now, claim, "released", "system", reason)
    claim_queue.grant_waiting(db, now)


def _close_proposals(db: sqlite3.Connection, now: float, assignment: Assignment, reason: str) -> None:
    query = """SELECT id FROM proposals WHERE task_id = ? AND status IN ('pending', 'in_review')
               AND id NOT IN (SELECT proposal_id FROM transactions)"""
    for (proposal_id,) in db.execute(query, (assignment.id,)).fetchall():
        Reject(proposal_id=proposal_id, reason_md=reason, actor="system").apply(db, now)
