"""The writes of a team. A task and its claims are assigned or released together, in one transaction."""

import json
import sqlite3
from typing import Any, Literal

from roundtable.checks.attention import Attention
from roundtable.core.errors import Refused
from roundtable.journal.clock import end_pauses
from roundtable.journal.records import Run, find_run
from roundtable.journal.run_commands import AcquireRun, EndRun, EpochCommand, require_current
from roundtable.landing.proposal_commands import Reject
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import insert, new_id
from roundtable.table import claim_queue, claims, sessions, tasks
from roundtable.table.resources import Resource
from roundtable.table.session_commands import Register
from roundtable.workflows.team import assignments
from roundtable.workflows.team.additions import take_up_additions
from roundtable.workflows.team.assignments import ATTENTION, RESOURCES, Assignment
from roundtable.workflows.team.plans import TeamPlan, has_adopted_a_plan


class KeepAlive(EpochCommand):
    """Renew the seats' sessions and claims.

    The runner sends this regularly, even while it waits out a usage limit.
    """

    kind = "team.keep_alive"
    is_heartbeat = True
    sessions: list[Register]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        require_current(db, self.run_id, self.epoch)
        for session in self.sessions:
            session.apply(db, now)


class ReleaseStrayClaims(EpochCommand):
    """Release the claims of seats that have no task."""

    kind = "team.release_stray_claims"
    seats: list[str]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        require_current(db, self.run_id, self.epoch)
        for claim in assignments.stray_claims(db, self.run_id, self.seats):
            claims.deactivate(db, now, claim, "released", "system", "its seat has no task")
        claim_queue.grant_waiting(db, now)


class AcquireTeamRun(AcquireRun):
    """Begin a runner's epoch. Tasks that were blocked get another try, unless they wait for a human."""

    kind = "team.acquire"
    confirm_plan: bool = False

    def on_acquired(self, db: sqlite3.Connection, before: Run | None, now: float) -> None:
        assert before, "a table run is opened before it is acquired"
        _save_facts(db, self.run_id, before.facts | {"confirm_plan": self.confirm_plan})
        take_up_additions(db, now, before)
        db.execute(
            """UPDATE assignments SET problem = '' WHERE problem IS NOT NULL AND approval_id IS NULL
               AND task_id IN (SELECT id FROM tasks WHERE run_id = ?)""",
            (self.run_id,),
        )
        emit(db, now, events.TeamAcquired(run_id=self.run_id))


class ReleaseRun(EpochCommand):
    """End the runner's epoch, so that no call can begin, and free the seats' claims and sessions.

    With no `ending`, the run stays active for the next runner.
    """

    kind = "team.release_run"
    ending: EndRun | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        run = find_run(db, self.run_id)
        if not run or run.epoch not in (self.epoch, ""):  # a cancel leaves it blank
            return
        end_pauses(db, run, now, run.pauses)
        if self.ending and run.epoch:
            self.ending.apply(db, now)
        db.execute("UPDATE runs SET sitting = '' WHERE id = ?", (run.id,))
        for assignment in assignments.for_run(db, run.id):
            if assignment.is_under_way:
                _release(db, now, assignment, "its run has stopped")
        living = "SELECT * FROM sessions WHERE id = ?1 || '/' || agent_id AND ended_at IS NULL"
        for session in db.execute(living, (run.id,)).fetchall():
            sessions.close_session(db, now, session, "ended")
        claim_queue.grant_waiting(db, now)


class SaveDraft(EpochCommand):
    """Store a plan for the user to decide on."""

    kind = "team.save_draft"
    plan: TeamPlan
    up_to: int  # the number of the last follow-up that it takes into account

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        run = require_current(db, self.run_id, self.epoch)
        draft = {"draft": self.plan.model_dump(mode="json"), "planned_up_to": self.up_to}
        _save_facts(db, run.id, run.facts | draft)


class AdoptPlan(EpochCommand):
    """Create a plan's tasks, and cancel those that it gives up. A repeat changes nothing."""

    kind = "team.adopt_plan"
    chair: str | None
    plan: TeamPlan
    up_to: int  # the number of the last follow-up that it takes into account

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        run = require_current(db, self.run_id, self.epoch)
        if has_adopted_a_plan(run) and run.facts.get("planned_up_to", 0) >= self.up_to:
            return
        run.facts.pop("draft", None)
        _save_facts(db, run.id, run.facts | {"notes": self.plan.notes, "planned_up_to": self.up_to})
        for assignment in (assignments.named(db, task_id) for task_id in self.plan.cancel):
            if assignment.task["status"] not in tasks.FINISHED:
                _close_proposals(db, now, assignment, "its task is cancelled")
                tasks.set_status(db, now, assignment.task, "cancelled", assignment.owner or None, self.chair)
        defaults: dict[str, Any] = {"priority": 0, "risk": "normal", "assigned_agent_id": None}
        ids = [
            tasks.CreateTask(
                title=task.title,
                body_md=task.body_md,
                run_id=self.run_id,
                depends_on=task.after,
                actor=self.chair,
                **defaults,
            ).apply(db, now)["id"]
            for task in self.plan.tasks
        ]
        for task_id, task in zip(ids, self.plan.tasks, strict=True):
            _save(
                db,
                task_id,
                resources=RESOURCES.dump_json(task.resources).decode(),
                plan=task.model_dump_json(),
            )
            for number in dict.fromkeys(task.depends_on):
                insert(db, "task_needs", task_id=task_id, needs=ids[number - 1])


class AssignTasks(EpochCommand):
    """Give ready tasks, with their claims, to free implementers, and reply with those tasks' ids."""

    kind = "team.assign_tasks"
    implementers: list[str]
    busy: dict[str, str]

    def apply(self, db: sqlite3.Connection, now: float) -> list[str]:
        require_current(db, self.run_id, self.epoch)
        assigned = []
        for assignment, seat in assignments.assignable(db, now, self.run_id, self.implementers, self.busy):
            starts_over = assignment.task["status"] == "open" or seat != assignment.owner
            if starts_over:
                _release(db, now, assignment, "its task has been begun afresh")
                _close_proposals(db, now, assignment, "its task has been begun afresh")
            if _claim(db, now, assignment, seat, assignment.resources):
                cleared = dict.fromkeys(("problem", "approval_id", "attention"))
                _save(db, assignment.id, take=assignment.attempt + starts_over, **cleared)
                if starts_over or not assignment.is_under_way:
                    tasks.set_status(db, now, assignment.task, "in_progress", seat, "system")
                assigned.append(assignment.id)
        return assigned


class _TaskCommand(EpochCommand):
    """A write about one attempt at one task. It is refused once the task has been started over."""

    task_id: str
    attempt: int

    def assignment(self, db: sqlite3.Connection) -> Assignment:
        require_current(db, self.run_id, self.epoch)
        assignment = assignments.named(db, self.task_id)
        if assignment.attempt != self.attempt:
            raise Refused(f"{self.task_id} has been begun afresh", code="task_restarted")
        return assignment


class Advance(_TaskCommand):
    """Move a task between being worked on and being reviewed."""

    kind = "team.advance"
    status: Literal["in_progress", "in_review"]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        assignment = self.assignment(db)
        if assignment.is_under_way and assignment.task["status"] != self.status:
            tasks.set_status(db, now, assignment.task, self.status, assignment.owner, assignment.owner)


class ExtendClaims(_TaskCommand):
    """Claim the files that a patch touches beyond its task's resources, and reply whether all are held.

    A task that has to wait holds nothing meanwhile, so two tasks that want each other's file cannot deadlock.
    """

    kind = "team.extend_claims"
    paths: list[str]
    any_case: bool = False  # whether the root ignores case

    def apply(self, db: sqlite3.Connection, now: float) -> bool:
        assignment = self.assignment(db)
        files = (Resource("file", each, any_case=self.any_case) for each in self.paths)
        wanted = list(dict.fromkeys([*assignment.resources, *files]))
        if is_held := _claim(db, now, assignment, assignment.owner, wanted):
            _save(db, assignment.id, resources=RESOURCES.dump_json(wanted).decode())
        else:
            _release(db, now, assignment, "it waits for more, and asks for all at once")
        return is_held


class ReleaseTask(_TaskCommand):
    """Release the claims of a task and its implementer.

    The task is marked done if it `has_landed`, or blocked if `problem` is set, and otherwise keeps its
    status. A finished task's open proposals are rejected.
    """

    kind = "team.release_task"
    has_landed: bool = False
    problem: str | None = None
    approval_id: str | None = None
    attention: list[Attention] = []  # what needs a look, if it is blocked or is done without a patch

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        assignment = self.assignment(db)
        task, owner = assignment.task, assignment.owner
        if self.has_landed or task["status"] in tasks.FINISHED:
            _close_proposals(db, now, assignment, "its task is over")
        _release(db, now, assignment, "its task has been put down")
        attention = ATTENTION.dump_json(self.attention).decode()
        if assignment.is_under_way and self.has_landed:
            _save(db, assignment.id, attention=attention)
            tasks.set_status(db, now, task, "done", owner, "system")
        elif assignment.is_under_way and self.problem:
            _save(db, assignment.id, problem=self.problem, approval_id=self.approval_id, attention=attention)
            tasks.set_status(db, now, task, "blocked", owner, "system")
            event = events.TaskSetAside(
                run_id=self.run_id,
                actor_id=owner,
                task_id=assignment.id,
                title=task["title"],
                reason=self.problem[:1000],
            )
            emit(db, now, event)


COMMANDS = (
    KeepAlive,
    ReleaseStrayClaims,
    AcquireTeamRun,
    ReleaseRun,
    SaveDraft,
    AdoptPlan,
    AssignTasks,
    Advance,
    ExtendClaims,
    ReleaseTask,
)


def _save_facts(db: sqlite3.Connection, run_id: str, facts: dict[str, Any]) -> None:
    db.execute("UPDATE runs SET facts = ? WHERE id = ?", (json.dumps(facts), run_id))


def _save(db: sqlite3.Connection, task_id: str, **columns: Any) -> None:
    db.execute("INSERT OR IGNORE INTO assignments (task_id) VALUES (?)", (task_id,))
    changes = ", ".join(f"{column} = :{column}" for column in columns)
    db.execute(f"UPDATE assignments SET {changes} WHERE task_id = :task_id", columns | {"task_id": task_id})


def _claim(
    db: sqlite3.Connection, now: float, assignment: Assignment, seat: str, resources: list[Resource]
) -> bool:
    """Claim all of `resources` for a task or none, and return whether they are held.

    The claims have no base hash, since a landing merges, and its target may not be the checkout.
    """
    held = claims.claims_where(
        db,
        "task_id = ? AND status = 'active' AND +agent_id = ? AND expires_at > ? AND +claim_type = 'write'",
        *(assignment.id, seat, now),
    )
    lacking = [each for each in resources if each not in {claim.resource for claim in held}]
    if not lacking:
        return True
    request = claim_queue.ClaimRequest(
        wishes=[claim_queue.ClaimItem(resource=resource, claim_type="write") for resource in lacking],
        **assignment.holder(seat)._asdict(),
        task_id=assignment.id,
        run_id=assignment.task["run_id"],
        rationale=assignment.task["title"],
        resume_policy="hold",
        ttl_seconds=claims.DEFAULT_TTL_S,
    )
    waiter = claim_queue.Waiter(new_id("ticket"), request, until=now)
    claim_queue.grant_waiting(db, now, waiter)
    return bool(waiter.granted)


def _release(db: sqlite3.Connection, now: float, assignment: Assignment, reason: str) -> None:
    """Release a task's claims, and any other claims that its seat has taken in this run."""
    theirs = "agent_id = ? AND status IN ('active', 'suspended') AND +task_id IS NOT ? AND +run_id = ?"
    held = claims.claims_where(db, "task_id = ? AND status IN ('active', 'suspended')", assignment.id)
    if assignment.is_under_way or assignment.task["status"] in tasks.FINISHED:
        held += claims.claims_where(db, theirs, assignment.owner, assignment.id, assignment.task["run_id"])
    for claim in held:
        if not claims.is_pinned(db, claim):
            claims.deactivate(db, now, claim, "released", "system", reason)
    claim_queue.grant_waiting(db, now)


def _close_proposals(db: sqlite3.Connection, now: float, assignment: Assignment, reason: str) -> None:
    query = """SELECT id FROM proposals WHERE task_id = ? AND status IN ('pending', 'in_review')
               AND id NOT IN (SELECT proposal_id FROM transactions)"""
    for (proposal_id,) in db.execute(query, (assignment.id,)).fetchall():
        Reject(proposal_id=proposal_id, reason_md=reason, actor="system").apply(db, now)
