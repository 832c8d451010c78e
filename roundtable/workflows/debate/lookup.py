"""Reading debates back. None of this needs a supervisor."""

import sqlite3
from typing import Any

from roundtable.core.errors import ConfigError
from roundtable.journal.history import as_it_stands
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.debate.records import Debate, find_debate, unfinished_debates


def debates_in(folder: ProjectFolder, *, unfinished_only: bool = False) -> list[Debate]:
    """Oldest first."""
    reader = Reader(folder.database)
    if not reader.has_tables():
        return []
    with reader.snapshot() as db:
        every = (row["run_id"] for row in db.execute("SELECT run_id FROM debates ORDER BY rowid"))
        wanted = unfinished_debates(db) if unfinished_only else every
        return list(filter(None, (debate_as_it_stands(db, folder, run_id) for run_id in wanted)))


def named_debate(folder: ProjectFolder, name: str) -> Debate:
    """`name` may have the # that listings put before an id."""
    reader = Reader(folder.database)
    if reader.has_tables():
        with reader.snapshot() as db:
            if debate := debate_as_it_stands(db, folder, name.strip().removeprefix("#")):
                return debate
    newest = ", ".join(debate.id for debate in debates_in(folder)[:-4:-1])
    raise ConfigError(
        f"unknown sessionID `{name}`; {f'the newest are {newest}' if newest else 'there are none here'}"
    )


def debate_as_it_stands(db: sqlite3.Connection, folder: ProjectFolder, run_id: str) -> Debate | None:
    debate = find_debate(db, run_id)
    return debate and debate.model_copy(update={"run": as_it_stands(folder, debate.run)})


def outline(debate: Debate) -> dict[str, Any]:
    return {
        "sessionID": debate.id,
        "title": debate.agenda.title,
        "status": debate.run.status,
        "phase": debate.phase if debate.run.status == "running" else None,
        "agents": debate.agenda.agents,
        "round": debate.round,
        "rounds": debate.agenda.last_round,
    }
