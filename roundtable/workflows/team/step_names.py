"""The titles under which steps are shown to people."""

import sqlite3

from roundtable.journal.records import title


def step_title(db: sqlite3.Connection, name: str) -> str:
    """Return a step's title. A team's step is named by its task's id, so the task's title replaces that."""
    task_id, _, rest = name.partition("/")
    task = db.execute("SELECT title FROM tasks WHERE id = ?", (task_id.partition(".")[0],)).fetchone()
    if not task:
        return title(name)
    stage, _, round = rest.partition("/")[0].partition("-")
    stage = "debate" if "/debate/" in rest else stage
    return f"{stage}{'' if round in ('', '1') else f' (round {round})'}: {task['title']}"
