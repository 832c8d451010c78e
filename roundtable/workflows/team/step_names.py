"""Steps' names, for people."""

import sqlite3

from roundtable.journal.records import title


def step_in_words(db: sqlite3.Connection, name: str) -> str:
    """A team's step begins with its task's id, which says less than its title."""
    task_id, _, rest = name.partition("/")
    task = db.execute("SELECT title FROM tasks WHERE id = ?", (task_id.partition(".")[0],)).fetchone()
    if not task:
        return title(name)
    stage, _, round = rest.partition("/")[0].partition("-")
    stage = "debate" if "/debate/" in rest else stage
    return f"{stage}{'' if round in ('', '1') else f' (round {round})'}: {task['title']}"
