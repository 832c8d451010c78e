"""Turn requests, by which one agent at a time gets the turn in a run, first come first served."""

import sqlite3
from typing import Literal, cast

from roundtable.core.errors import Refused
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import as_record, insert
from roundtable.store.writer import Command
from roundtable.table import runs
from roundtable.table.records import TurnRecord

_EVENTS: dict[str, type[events.TurnEvent]] = {
    "scheduled": events.TurnScheduled,
    "started": events.TurnStarted,
    "completed": events.TurnCompleted,
    "timed_out": events.TurnTimedOut,
}


class RequestTurn(Command):
    """Add an agent to a run's queue of turns."""

    kind = "turn.request"
    run_id: str
    agent_id: str
    reason_md: str

    def apply(self, db: sqlite3.Connection, now: float) -> TurnRecord:
        runs.accept_work(db, now, self.run_id)
        turn_id = emit(db, now, events.TurnRequested(run_id=self.run_id, actor_id=self.agent_id))
        insert(db, "turns", id=turn_id, status="requested", updated_at=now, **self.model_dump())
        return _record(db, turn_id)


class AdvanceTurn(Command):
    """Start a scheduled turn, or complete a started one."""

    kind = "turn.advance"
    run_id: str
    agent_id: str
    request_event_id: int
    status: Literal["started", "completed"]

    def apply(self, db: sqlite3.Connection, now: float) -> TurnRecord:
        query = "SELECT * FROM turns WHERE id = ? AND run_id = ?"
        if not (turn := db.execute(query, (self.request_event_id, self.run_id)).fetchone()):
            raise Refused(f"run {self.run_id} has no turn request {self.request_event_id}", code="not_found")
        if turn["agent_id"] != self.agent_id:
            raise Refused(
                f"turn {turn['id']} belongs to {turn['agent_id']}, not to {self.agent_id}",
                code="not_turn_owner",
            )
        if turn["status"] != ("scheduled" if self.status == "started" else "started"):
            advice = {
                "requested": "is not scheduled yet; wait for agent.turn_scheduled in table.watch",
                "scheduled": "has not started; call agent.turn_start first",
                "timed_out": "has timed out; ask for another",
            }
            raise Refused(
                f"turn {turn['id']} {advice.get(turn['status'], 'has already ' + turn['status'])}",
                code="turn_out_of_order",
            )
        set_status(db, now, turn, self.status)
        return _record(db, turn["id"])


COMMANDS = (RequestTurn, AdvanceTurn)


def unfinished(db: sqlite3.Connection, run_id: str) -> list[sqlite3.Row]:
    """Return a run's unfinished turns in order. Only the first can be scheduled or started."""
    query = (
        "SELECT * FROM turns WHERE run_id = ? AND status IN ('requested', 'scheduled', 'started') ORDER BY id"
    )
    return db.execute(query, (run_id,)).fetchall()


def set_status(db: sqlite3.Connection, now: float, turn: sqlite3.Row, status: str) -> None:
    db.execute("UPDATE turns SET status = ?, updated_at = ? WHERE id = ?", (status, now, turn["id"]))
    agent = turn["agent_id"]
    event = _EVENTS[status](
        run_id=turn["run_id"], actor_id=agent, agent_id=agent, request_event_id=turn["id"]
    )
    emit(db, now, event)


def turn_record(turn: sqlite3.Row) -> TurnRecord:
    return cast(TurnRecord, as_record(turn) | {"request_event_id": turn["id"]})


def _record(db: sqlite3.Connection, turn_id: int) -> TurnRecord:
    return turn_record(db.execute("SELECT * FROM turns WHERE id = ?", (turn_id,)).fetchone())
