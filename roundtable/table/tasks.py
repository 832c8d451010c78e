"""Tasks and their commands. A task has a priority, dependencies, and at most one owner."""

import sqlite3
from typing import Any, cast

from roundtable.core.errors import Refused
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import as_record, cursor_position, insert, new_id
from roundtable.store.writer import Command
from roundtable.table import claim_queue, claims, runs, sessions
from roundtable.table.records import Risk, TaskRecord, TaskStatus

FINISHED = ("done", "cancelled")
UNDER_WAY = ("in_progress", "in_review")


class CreateTask(Command):
    """Add a task. It can depend only on tasks that already exist, so dependencies never form a cycle."""

    kind = "task.create"
    title: str
    body_md: str
    priority: int
    risk: Risk
    assigned_agent_id: str | None
    run_id: str | None
    depends_on: list[str]
    actor: str | None

    def apply(self, db: sqlite3.Connection, now: float) -> TaskRecord:
        if self.run_id:
            runs.accept_work(db, now, self.run_id)
        task_id, columns = new_id("task"), self.model_dump(exclude={"depends_on", "actor"})
        insert(db, "tasks", id=task_id, status="open", created_at=now, updated_at=now, **columns)
        for needed in dict.fromkeys(self.depends_on):
            insert(db, "task_needs", task_id=task_id, needs=get_task(db, needed)["id"])
        event = events.TaskCreated(run_id=self.run_id, actor_id=self.actor, task_id=task_id, title=self.title)
        emit(db, now, event)
        return get_task(db, task_id)


class UpdateTask(Command):
    """Change a task's status, owner or run.

    If several agents race to take a task, the first becomes its owner. Setting it to open gives it up.
    """

    kind = "task.update"
    task_id: str
    status: TaskStatus | None
    assigned_agent_id: str | None
    run_id: str | None
    actor: str | None  # None is the operator, meaning the user
    session_id: str | None = None  # of the caller's stdio bridge
    may_act_for_others: bool = False  # true for the user's own agent CLI when it gives no agent_id
    is_by_a_seat: bool = False

    def apply(self, db: sqlite3.Connection, now: float) -> TaskRecord:
        task = get_task(db, self.task_id)
        if self.is_by_a_seat and runs.has_a_team(db, task["run_id"]):
            raise Refused(
                "a team's tasks are handed out and closed by the table; do your part, and end your turn",
                code="task_managed_by_team",
            )
        status, owner = self.status or task["status"], self._new_owner(db, task)
        if task["status"] in FINISHED and status not in ("open", task["status"]):
            raise Refused(
                f"{task['id']} is {task['status']}; set it to open first, if there is more to do",
                code="task_finished",
            )
        if status in (*UNDER_WAY, "done") and status != task["status"] and task["waiting_for"]:
            raise Refused(
                f"{task['id']} depends on {', '.join(task['waiting_for'])}, which must be done first",
                code="task_has_dependencies",
            )
        if (run_id := self.run_id or task["run_id"]) and (status not in FINISHED or run_id != task["run_id"]):
            runs.accept_work(db, now, run_id)
        session_id = (self.session_id if self.status == "in_progress" else None) or task["session_id"]
        changed: TaskRecord = {**task, "run_id": run_id, "session_id": session_id}
        set_status(db, now, changed, status, owner, self.actor or owner)
        return get_task(db, task["id"])

    def _new_owner(self, db: sqlite3.Connection, task: TaskRecord) -> str | None:
        """Return who owns the task after this change, or refuse if it belongs to someone else."""
        owner: str | None = task["assigned_agent_id"]
        gives_up = self.status == "open" and not self.assigned_agent_id
        new_owner = self.assigned_agent_id or (self.actor if self.status == "in_progress" else None)
        if (
            self.status == task["status"] == "in_progress" and not new_owner
        ):  # or all who race for it would win
            whose = f"belongs to {owner}" if owner else "was taken with no name"
            raise Refused(
                f"{task['id']} is in_progress, and {whose}. Take another, or give your agent_id",
                code="task_taken",
            )
        bridge = task["session_id"]  # two bridges that give one name are still two agents
        if bridge and self.session_id not in (None, bridge) and sessions.is_alive(db, bridge):
            raise Refused(
                f"{task['id']} is {task['status']}, and belongs to session {bridge}. Take another",
                code="task_taken",
            )
        if owner and (new_owner not in (None, owner) or not self._may_change_a_task_of(db, owner)):
            is_dead = sessions.has_died(db, owner)
            if not (gives_up and is_dead):
                fix = (
                    "Its session has died, so you may set it to open, then take it"
                    if is_dead
                    else "Take another"
                )
                raise Refused(
                    f"{task['id']} is {task['status']}, and belongs to {owner}. {fix}", code="task_taken"
                )
        return None if gives_up else new_owner or owner

    def _may_change_a_task_of(self, db: sqlite3.Connection, owner: str) -> bool:
        """Return whether the actor may change a task that this agent owns.

        The user's own agent CLI may act for any agent that has no living session.
        """
        return self.actor in (None, owner) or (self.may_act_for_others and not sessions.is_alive(db, owner))


COMMANDS = (CreateTask, UpdateTask)


def run_of(db: sqlite3.Connection, task_id: str | None) -> str | None:
    """Return the id of a task's run, or None if it has none or if no task has this id."""
    task = db.execute("SELECT run_id FROM tasks WHERE id = ?", (task_id,)).fetchone()
    return task["run_id"] if task else None


def has_an_open_proposal(db: sqlite3.Connection, task_id: str) -> bool:
    query = "SELECT 1 FROM proposals WHERE task_id = ? AND status IN ('pending', 'in_review')"
    return bool(db.execute(query, (task_id,)).fetchone())


def unassign_tasks_of(db: sqlite3.Connection, now: float, agent_id: str) -> None:
    """Unassign the unfinished tasks of an agent that has gone, except those with an open proposal.

    A stdio bridge's name is also its session id, so this includes tasks that a bridge took under other names.
    """
    taken = [task for task in list_tasks(db, {"session_id": agent_id}, -1) if task["status"] not in FINISHED]
    for task in {task["id"]: task for task in unfinished_of(db, agent_id) + taken}.values():
        if not has_an_open_proposal(db, task["id"]):  # or else another agent would redo its work
            status = "open" if task["status"] == "in_progress" else task["status"]
            set_status(db, now, task, status, None, "system")


def list_tasks(
    db: sqlite3.Connection, filters: dict[str, Any], limit: int, cursor: str | None = None
) -> list[TaskRecord]:
    """Return the tasks that equal the filters, by priority and then oldest first.

    A `limit` of -1 means no limit.
    """
    given = {column: value for column, value in filters.items() if value is not None}
    where = "".join(f" AND {column} = :{column}" for column in given)
    rows = db.execute(
        f"""SELECT * FROM tasks WHERE (:after = 0 OR
            (-priority, number) > (SELECT -priority, number FROM tasks WHERE number = :after)){where}
            ORDER BY priority DESC, number LIMIT :limit""",
        given | {"after": cursor_position(db, "tasks", cursor), "limit": limit},
    )
    return [_record(db, row) for row in rows.fetchall()]


def unfinished_of(db: sqlite3.Connection, agent_id: str) -> list[TaskRecord]:
    """Return the unfinished tasks that an agent owns."""
    return [
        task for task in list_tasks(db, {"assigned_agent_id": agent_id}, -1) if task["status"] not in FINISHED
    ]


def unfinished(db: sqlite3.Connection, run_id: str | None, limit: int) -> list[TaskRecord]:
    """Return the unfinished tasks of one run or of all, by priority and then oldest first."""
    query = """SELECT * FROM tasks WHERE status IN ('open', 'in_progress', 'blocked', 'in_review')
               AND (:run IS NULL OR run_id = :run) ORDER BY priority DESC, number LIMIT :limit"""
    return [_record(db, row) for row in db.execute(query, {"run": run_id, "limit": limit}).fetchall()]


def next_free(db: sqlite3.Connection) -> TaskRecord | None:
    """Return the most urgent open task that has no owner and no unfinished dependency, or None."""
    free = (task for task in list_tasks(db, {"status": "open"}, -1) if not task["assigned_agent_id"])
    return next((task for task in free if not task["waiting_for"]), None)


def get_task(db: sqlite3.Connection, task_id: str) -> TaskRecord:
    """Return the task with this id, or refuse if there is none."""
    if not (row := db.execute("SELECT * FROM tasks WHERE id = ?", (task_id,)).fetchone()):
        raise Refused(f"there is no task {task_id}; task.list has their ids", code="not_found")
    return _record(db, row)


def _record(db: sqlite3.Connection, row: sqlite3.Row) -> TaskRecord:
    query = "SELECT id, status FROM task_needs JOIN tasks ON id = needs WHERE task_id = ? ORDER BY number"
    needs = db.execute(query, (row["id"],)).fetchall()
    record = as_record(row) | {
        "depends_on": [each["id"] for each in needs],
        "waiting_for": [each["id"] for each in needs if each["status"] != "done"],
    }
    return cast(TaskRecord, record)


def set_status(
    db: sqlite3.Connection, now: float, task: TaskRecord, status: str, owner: str | None, actor: str | None
) -> None:
    """Store a task's status and owner, and release its claims if it is finished."""
    db.execute(
        """UPDATE tasks SET status = ?, assigned_agent_id = ?, session_id = ?, run_id = ?, updated_at = ?
           WHERE id = ?""",
        (status, owner, owner and task["session_id"], task["run_id"], now, task["id"]),
    )
    event = events.TaskUpdated(
        run_id=task["run_id"], actor_id=actor, task_id=task["id"], status=status, assigned_agent_id=owner
    )
    emit(db, now, event)
    if status in FINISHED:
        for claim in claims.claims_where(db, "task_id = ? AND status IN ('active', 'suspended')", task["id"]):
            claims.release_unless_needed(db, now, claim, f"its task is {status}")
        claim_queue.grant_waiting(db, now)
