"""Pruning a run in the store: which runs must be kept, and the writes that delete prompts and events.

A run is first marked as pruned, after which nothing can reopen it. Its rows then go in small batches, each
of which finds for itself what is left. So a command that is killed can simply be repeated.
"""

import sqlite3
from typing import NamedTuple

from roundtable.core.errors import Refused
from roundtable.journal.pull_requests import pull_request_of
from roundtable.journal.records import Run, find_run
from roundtable.store import events, space, texts
from roundtable.store.events import emit
from roundtable.store.writer import Command

BATCH_ROWS = 500
BATCH_PAGES = 1000

# Deleting a row checks every column that may refer to it. These indexes make that quick. They exist only
# during a prune, since they would otherwise slow the commit of every model call.
_INDEXES = {
    f"pruning_{table}_{column}": f"{table} ({column})"
    for table, column in [
        ("steps", "prompt"),
        ("steps", "reply"),
        ("prompts", "start"),
        ("prompts", "part"),
        ("remarks", "text"),
        ("messages", "text"),
        ("memories", "source_event_id"),
    ]
}

# SQLite gives a new row the highest id plus one, and an event's id is a cursor and a claim's fence. Only
# events before `run.pruned` go, so the highest id never does, and no id is used twice.
_PRUNABLE_EVENTS = f"""
    events WHERE run_id = :run_id
    AND id < coalesce(
        (SELECT id FROM events WHERE run_id = :run_id AND type = '{events.RunPruned.type}' ORDER BY id DESC),
        (SELECT max(id) + 1 FROM events))
    -- Reports show these, and no other table has them.
    AND type NOT IN ('{events.PauseEnded.type}', '{events.PatchRefused.type}')
    AND NOT (type = '{events.RunNote.type}' AND json_extract(data, '$.level') = 'warning')
    -- For a day, this keeps an agent's repeated call from starting a second run.
    AND NOT (type = '{events.RunHandedOver.type}' AND at > :pruned_at - 86400)
    AND id NOT IN (SELECT id FROM turns WHERE run_id = :run_id)
    AND id NOT IN (SELECT source_event_id FROM memories WHERE source_event_id NOTNULL)"""

_UNFINISHED = {
    "running": "it has not ended",
    "interrupted": "it was interrupted, and can be resumed",
    "halted": "it was halted, and can be resumed",
    "waiting": "it waits for you to accept its plan",
}
# Each query finds something that still depends on a finished run.
_DEPENDANTS = {
    "it waits for your approval": f"""
        SELECT 1 FROM approvals WHERE status = 'requested' AND (
            task_id IN (SELECT id FROM tasks WHERE run_id = ?1) OR id IN (
                SELECT json_extract(data, '$.approval_id') FROM events
                WHERE run_id = ?1 AND type = '{events.ApprovalRequested.type}'))""",
    "the backlog has not finished with its issue": "SELECT 1 FROM backlog WHERE run_id = ? AND NOT is_done",
    "one of its patches is in the merge queue": """
        SELECT 1 FROM proposals WHERE run_id = ? AND id IN (
            SELECT proposal_id FROM jobs WHERE status = 'waiting'
            UNION SELECT proposal_id FROM transactions WHERE status IN ('applying', 'rolling_back'))""",
}


class Details(NamedTuple):
    """How many of a run's prompts and events a prune has yet to delete."""

    prompts: int
    events: int


def details_of(db: sqlite3.Connection, run: Run, now: float) -> Details:
    (prompts,) = db.execute("SELECT count(prompt) FROM steps WHERE run_id = ?", (run.id,)).fetchone()
    values = {"run_id": run.id, "pruned_at": run.pruned_at or now}
    return Details(prompts, db.execute(f"SELECT count(*) FROM {_PRUNABLE_EVENTS}", values).fetchone()[0])


def reason_to_keep(db: sqlite3.Connection, run: Run) -> str | None:
    """Return why a run must not be pruned, however old it is, or None if the store knows no reason."""
    if run.status in _UNFINISHED:
        return _UNFINISHED[run.status]
    if (pull := pull_request_of(db, run.id)) and pull.state == "open":
        return f"pull request {pull.number} was open when `roundtable pr` last looked"
    return next((why for why, query in _DEPENDANTS.items() if db.execute(query, (run.id,)).fetchone()), None)


def has_space_to_release(db: sqlite3.Connection) -> bool:
    """Return whether a store has pruned runs, and `ReleaseSpace` or `space.rewrite` has work there."""
    if not db.execute("SELECT 1 FROM runs WHERE pruned_at NOTNULL").fetchone():
        return False
    names = (name for (name,) in db.execute("SELECT name FROM sqlite_schema"))
    return bool(_INDEXES.keys() & names or space.free_pages(db))


class MarkPruned(Command):
    """Close a run for good, before anything of it is deleted. The reply is why it must be kept, or None."""

    kind = "prune.mark"
    run_id: str
    ended_by: float  # the run must not have changed since

    def apply(self, db: sqlite3.Connection, now: float) -> str | None:
        if not (run := find_run(db, self.run_id)):
            raise Refused(f"there is no run {self.run_id}", code="not_found")
        if run.pruned_at:
            return None
        if reason := reason_to_keep(db, run):
            return reason
        if run.updated_at > self.ended_by:
            return "it has just been continued"
        db.execute("UPDATE runs SET pruned_at = ? WHERE id = ?", (now, run.id))
        emit(db, now, events.RunPruned(run_id=run.id))
        return None


class DeleteDetails(Command):
    """Delete one batch of a pruned run's prompts and events. The reply is whether more may be left."""

    kind = "prune.delete"
    pruned_run: str  # not `run_id`, or the writer would add an event to the run for each batch

    def apply(self, db: sqlite3.Connection, now: float) -> bool:
        if not ((run := find_run(db, self.pruned_run)) and run.pruned_at):
            raise Refused(f"run {self.pruned_run} is not marked as pruned", code="invalid_command")
        for name, columns in _INDEXES.items():
            db.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {columns}")
        room = BATCH_ROWS
        # Newest first: a prompt goes on from earlier ones, so each then frees only its own last parts.
        query = (
            "SELECT rowid, prompt FROM steps WHERE run_id = ? AND prompt NOTNULL ORDER BY rowid DESC LIMIT ?"
        )
        for step, prompt in db.execute(query, (run.id, room)).fetchall():
            db.execute("UPDATE steps SET prompt = NULL WHERE rowid = ?", (step,))
            room -= 1 + texts.delete_unused_prompt(db, prompt)
            if room <= 0:
                return True
        values = {"run_id": run.id, "pruned_at": run.pruned_at, "room": room}
        query = f"DELETE FROM events WHERE id IN (SELECT id FROM {_PRUNABLE_EVENTS} LIMIT :room)"
        return db.execute(query, values).rowcount == room


class ReleaseSpace(Command):
    """Give one batch of free pages back to the file system. The reply is whether more may be left."""

    kind = "prune.release_space"
    shrinks_the_file = True

    def apply(self, db: sqlite3.Connection, now: float) -> bool:
        for name in _INDEXES:
            db.execute(f"DROP INDEX IF EXISTS {name}")
        return space.release_pages(db, BATCH_PAGES) == BATCH_PAGES


COMMANDS = (MarkPruned, DeleteDetails, ReleaseSpace)
