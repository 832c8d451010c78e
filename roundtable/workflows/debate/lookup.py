"""Finding debates in a store. That needs no supervisor."""

import sqlite3
from typing import TypedDict

from roundtable.core.errors import ConfigError
from roundtable.journal.history import with_current_status
from roundtable.journal.records import RunStatus
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.debate.records import Debate, Phase, find_debate, unfinished_debates


class DebateOutline(TypedDict):
    """A debate in brief, as `roundtable debates` and the tools return it in JSON."""

    sessionID: str
    title: str
    status: RunStatus
    phase: Phase | None  # None unless it is running
    agents: list[str]
    round: int
    rounds: int


def debates_in(folder: ProjectFolder, *, unfinished_only: bool = False) -> list[Debate]:
    """Return a store's debates, oldest first."""
    reader = Reader(folder.database)
    if not reader.has_tables():
        return []
    with reader.snapshot() as db:
        every = (row["run_id"] for row in db.execute("SELECT run_id FROM debates ORDER BY rowid"))
        wanted = unfinished_debates(db) if unfinished_only else every
        return list(filter(None, (current_debate(db, folder, run_id) for run_id in wanted)))


def named_debate(folder: ProjectFolder, name: str) -> Debate:
    """Return the debate with this id, or raise `ConfigError`. The id may have the # that listings add."""
    reader = Reader(folder.database)
    if reader.has_tables():
        with reader.snapshot() as db:
            if debate := current_debate(db, folder, name.strip().removeprefix("#")):
                return debate
    newest = ", ".join(debate.id for debate in debates_in(folder)[:-4:-1])
    raise ConfigError(
        f"unknown sessionID `{name}`; {f'the newest are {newest}' if newest else 'there are none here'}"
    )


def current_debate(db: sqlite3.Connection, folder: ProjectFolder, run_id: str) -> Debate | None:
    """Return a debate, or None if it is unknown. Its status is `interrupted` if its process has died."""
    debate = find_debate(db, run_id)
    return debate and debate.model_copy(update={"run": with_current_status(folder, debate.run)})


def outline(debate: Debate) -> DebateOutline:
    return {
        "sessionID": debate.id,
        "title": debate.params.title,
        "status": debate.run.status,
        "phase": debate.phase if debate.run.status == "running" else None,
        "agents": debate.params.agents,
        "round": debate.round,
        "rounds": debate.params.last_round,
    }
