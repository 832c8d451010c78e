"""Table runs as the store holds them. Even with no runner, a run is active until its tasks are finished."""

import json
import sqlite3
from typing import Any, TypedDict

from roundtable.config.kept_gates import KeptGates
from roundtable.core.errors import Refused
from roundtable.journal.records import find_run
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import timestamp


class PauseRecord(TypedDict):
    """An outage that a run is waiting out."""

    code: str
    subject: str
    text: str
    since: str


class TableRunRecord(TypedDict):
    """A table run, as tools and `--json` return it."""

    id: str
    status: str
    goal: str
    team: str | None
    problems: list[str]
    created_at: str
    pauses: list[PauseRecord]


def run_record(row: sqlite3.Row) -> TableRunRecord:
    """Return the JSON form of a table run's row."""
    facts = json.loads(row["facts"])
    return {
        "id": row["id"],
        "status": "active" if row["status"] == "running" else row["status"],
        "goal": facts["goal"],
        "team": facts.get("team"),
        "problems": facts.get("problems", []),
        "created_at": timestamp(row["created_at"]),
        "pauses": [pause | {"since": timestamp(pause["since"])} for pause in json.loads(row["pauses"])],
    }


def table_runs(db: sqlite3.Connection, condition: str = "1", *values: Any) -> list[TableRunRecord]:
    """Return the table runs that meet an SQL condition, oldest first."""
    rows = db.execute(f"SELECT * FROM runs WHERE kind = 'table' AND {condition} ORDER BY rowid", values)
    return [run_record(row) for row in rows]


def active_runs(db: sqlite3.Connection) -> list[TableRunRecord]:
    return table_runs(db, "status = 'running'")


def find_table_run(db: sqlite3.Connection, run_id: str) -> TableRunRecord | None:
    return next(iter(table_runs(db, "id = ?", run_id)), None)


def named_table_run(db: sqlite3.Connection, run_id: str) -> TableRunRecord:
    """Return a table run, or refuse with a message that lists the active ones."""
    if run := find_table_run(db, run_id):
        return run
    active = ", ".join(each["id"] for each in active_runs(db)[-5:])
    known = f"the active ones are {active}" if active else "`roundtable run --goal TEXT` begins one"
    raise Refused(f"there is no table run {run_id}; {known}", code="not_found")


def has_a_team(db: sqlite3.Connection, run_id: str | None) -> bool:
    return bool(table_runs(db, "id = ? AND json_extract(facts, '$.team') IS NOT NULL", run_id))


def branch_of(db: sqlite3.Connection, run_id: str | None) -> str | None:
    """Return the branch that a team's run lands on, which was chosen when the team started.

    Return "" if the run lands in the checkout, and None if nothing was chosen, so the configuration decides.
    """
    row = db.execute("SELECT json_extract(facts, '$.branch') FROM runs WHERE id = ?", (run_id,)).fetchone()
    return row[0] if row else None


def kept_gates(db: sqlite3.Connection, run_id: str | None) -> KeptGates | None:
    """Return the gates that an unfinished run keeps, or None if the files decide.

    They decide for work outside any run, and for a run from an older release until it is resumed.
    """
    row = db.execute("SELECT gates FROM runs WHERE id = ? AND status != 'succeeded'", (run_id,)).fetchone()
    return KeptGates.model_validate_json(row[0]) if row and row[0] else None


def stored_gates(db: sqlite3.Connection, run_id: str) -> KeptGates | None:
    """Return the gates of a run's last start or resume, even if it has succeeded since."""
    row = db.execute("SELECT gates FROM runs WHERE id = ?", (run_id,)).fetchone()
    return KeptGates.model_validate_json(row[0]) if row and row[0] else None


def keep_gates(db: sqlite3.Connection, run_id: str, gates: KeptGates) -> None:
    db.execute("UPDATE runs SET gates = ? WHERE id = ?", (gates.model_dump_json(), run_id))


def accept_work(db: sqlite3.Connection, now: float, run_id: str) -> None:
    """Prepare a run for new work: reactivate it if it has succeeded, and refuse if it ended any other way."""
    status = named_table_run(db, run_id)["status"]
    if run := find_run(db, run_id):
        run.require_not_pruned()
    if status == "succeeded":
        reactivate(db, now, run_id)
    elif status != "active":
        raise Refused(
            f"run {run_id} has ended ({status}); `roundtable run --resume --run {run_id}` goes on with it",
            code="run_ended",
        )


def reactivate(db: sqlite3.Connection, now: float, run_id: str) -> None:
    """Set a run to running again. If it had failed, its failed steps no longer count against retries."""
    db.execute(
        """UPDATE steps SET written_off = 1 WHERE run_id = ?1 AND status = 'failed'
           AND (SELECT status FROM runs WHERE id = ?1) = 'failed'""",
        (run_id,),
    )
    db.execute(
        """UPDATE runs SET status = 'running', exit_status = NULL, halted_by = NULL, updated_at = ?,
           facts = json_remove(facts, '$.problems', '$.blocked') WHERE id = ?""",
        (now, run_id),
    )
    emit(db, now, events.RunResumed(run_id=run_id))
