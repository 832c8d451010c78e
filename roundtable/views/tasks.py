"""Tasks, with what they depend on and why a team has set them aside."""

import sqlite3
from dataclasses import dataclass

from roundtable.core.errors import Refused
from roundtable.journal.records import Run, find_run
from roundtable.table.records import TaskStatus
from roundtable.table.runs import active_runs, table_runs
from roundtable.table.tasks import FINISHED, run_of
from roundtable.views.store import MAX_ROWS, Store

_SELECT = """
    SELECT tasks.*, problem, approval_id,
           (SELECT count(*) FROM task_needs JOIN tasks AS needed ON needed.id = needs
            WHERE task_needs.task_id = tasks.id AND needed.status != 'done') AS unmet_needs
    FROM tasks LEFT JOIN assignments ON assignments.task_id = tasks.id"""
_BEGUN = "status IN ('in_progress', 'in_review', 'blocked')"
_UNFINISHED = f"(status = 'open' OR {_BEGUN})"


@dataclass(frozen=True)
class TaskView:
    """A task, with what a list of tasks shows of it."""

    id: str
    run_id: str | None
    title: str
    body_md: str
    status: TaskStatus
    owner: str | None
    unmet_needs: int  # how many of the tasks that it depends on are not done
    problem: str  # why its team set it aside, or empty
    waits_for_approval: bool
    updated_at: float

    @property
    def can_be_cancelled(self) -> bool:
        return self.status not in FINISHED

    @property
    def can_be_reopened(self) -> bool:
        return self.status in ("blocked", "cancelled")


def named_task(store: Store, task_id: str) -> TaskView:
    if not (found := _tasks(store, "WHERE id = ?", task_id)):
        raise Refused(f"there is no task {task_id}; task.list has their ids", code="not_found")
    return found[0]


def tasks_of_run(store: Store, run_id: str, limit: int = -1) -> list[TaskView]:
    """Return a run's tasks, the most urgent first and then the oldest."""
    return _tasks(store, "WHERE run_id = ? ORDER BY priority DESC, number LIMIT ?", run_id, limit)


def dependencies(store: Store, task_id: str) -> list[TaskView]:
    """Return the tasks that must be done before this one, oldest first."""
    return _tasks(
        store, "WHERE id IN (SELECT needs FROM task_needs WHERE task_id = ?) ORDER BY number", task_id
    )


def blocked_tasks(store: Store) -> list[TaskView]:
    """Return the newest blocked tasks, apart from those that only wait for an approval."""
    return _tasks(
        store, "WHERE status = 'blocked' AND approval_id IS NULL ORDER BY number DESC LIMIT ?", MAX_ROWS
    )


def recent_tasks(store: Store) -> list[TaskView]:
    """Return the tasks for a live list: the unfinished ones oldest first, then the others newest first.

    Open, started and newest tasks each get `MAX_ROWS` places, so many open tasks cannot crowd out the rest.
    """
    return _tasks(
        store,
        f"""WHERE number IN (
                SELECT * FROM (SELECT number FROM tasks WHERE status = 'open' LIMIT {MAX_ROWS})
                UNION SELECT * FROM (SELECT number FROM tasks WHERE {_BEGUN} LIMIT {MAX_ROWS})
                UNION SELECT * FROM (SELECT number FROM tasks ORDER BY number DESC LIMIT {MAX_ROWS}))
            ORDER BY NOT {_UNFINISHED}, iif({_UNFINISHED}, number, -number)""",
    )


def _tasks(store: Store, clauses: str, *values: object) -> list[TaskView]:
    with store.snapshot() as db:
        return [_task(row) for row in db.execute(f"{_SELECT} {clauses}", values)]


def _task(row: sqlite3.Row) -> TaskView:
    return TaskView(
        id=row["id"],
        run_id=row["run_id"],
        title=row["title"],
        body_md=row["body_md"],
        status=row["status"],
        owner=row["assigned_agent_id"],
        unmet_needs=row["unmet_needs"],
        problem=row["problem"] or "",
        waits_for_approval=row["status"] == "blocked" and bool(row["approval_id"]),
        updated_at=row["updated_at"],
    )


def runs_open_to_tasks(store: Store, own_run: str | None) -> list[str]:
    """Return the ids of the runs that can take a new task: the active table runs, oldest first.

    `own_run`, the run that the UI was opened for, comes first if it is the newest table run and has
    succeeded, since a new task makes it active again.
    """
    newest_if_done = "status = 'succeeded' AND rowid = (SELECT max(rowid) FROM runs WHERE kind = 'table')"
    with store.snapshot() as db:
        done = [run for run in table_runs(db, newest_if_done) if run["id"] == own_run]
        return [run["id"] for run in done + active_runs(db)]


def run_of_task(store: Store, task_id: str) -> Run | None:
    with store.snapshot() as db:
        return find_run(db, run_of(db, task_id) or "")
