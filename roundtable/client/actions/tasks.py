"""Adding, cancelling and reopening tasks."""

from roundtable.client.actions.connection import Connection


def add_task(connection: Connection, title: str, body_md: str = "", run_id: str | None = None) -> str:
    """Add a task, and return its id. If it is given a run, that run's team takes it."""
    result = connection.use_tool("task.create", title=title, body_md=body_md, run_id=run_id or None)
    return str(result["task"]["id"])


def cancel_task(connection: Connection, task_id: str) -> None:
    """Cancel a task. A seat that is working on it stops."""
    connection.use_tool("task.update_status", task_id=task_id, status="cancelled")


def reopen_task(connection: Connection, task_id: str) -> None:
    """Open a blocked or cancelled task, so that it is begun afresh."""
    connection.use_tool("task.update_status", task_id=task_id, status="open")
