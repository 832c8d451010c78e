"""The commands that register sessions, keep them alive and end them."""

import sqlite3
from typing import Annotated

from pydantic import Field

from roundtable.core.errors import Refused
from roundtable.store import events
from roundtable.store.events import emit, last_event_id
from roundtable.store.writer import Command
from roundtable.table import claim_queue, rpc, sessions, tasks
from roundtable.table.records import SessionRecord
from roundtable.table.sessions import STALE_AFTER_S, session_record

_DEAD_STATUSES = ("stale", "ended")


class Register(Command):
    """Record a session. An agent may register the same id again, to revive its session."""

    kind = rpc.REGISTER
    id: str
    agent_id: str
    adapter: str
    cwd: str
    run_id: str | None = None
    provider: str | None = None
    model: str | None = None
    external_session_id: str | None = None
    resume_command: str | None = None
    resume_pattern: str | None = None  # a template for `resume_command`, used if that is not given
    mcp_socket: str | None = None
    pid: int | None = None  # of the agent's stdio bridge, if that runs on this machine
    status: str = "active"
    stale_after_s: Annotated[float, Field(gt=0)] = STALE_AFTER_S

    def apply(self, db: sqlite3.Connection, now: float) -> SessionRecord:
        previous = db.execute("SELECT * FROM sessions WHERE id = ?", (self.id,)).fetchone()
        if previous and previous["agent_id"] != self.agent_id:
            raise Refused(
                f"session {self.id} belongs to {previous['agent_id']}; choose another id", code="id_taken"
            )
        columns = self.model_dump(exclude_none=True) | {"registered_at": now, "last_seen_at": now}
        columns["resume_pattern"] = None if self.resume_command else self.resume_pattern
        updates = ", ".join(
            f"{each} = excluded.{each}" for each in columns if each not in ("id", "registered_at")
        )
        db.execute(
            f"""INSERT INTO sessions ({", ".join(columns)}) VALUES (:{", :".join(columns)})
                ON CONFLICT (id) DO UPDATE SET {updates}, ended_at = NULL""",
            columns,
        )
        if not (previous and previous["stale_at"]):
            about = sessions.event_fields(_existing(db, self.id))
            emit(db, now, events.SessionRegistered(**about, adapter=self.adapter))
        return _record_heartbeat(db, now, self.id, self.status)


class Heartbeat(Command):
    """Record that a session is alive, and renew its claims."""

    kind = rpc.HEARTBEAT
    is_heartbeat = True
    id: str
    status: str | None = None
    external_session_id: str | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> SessionRecord:
        session = _existing(db, self.id)
        if session["ended_at"]:
            raise Refused(
                f"session {self.id} has ended ({session['status']}); register it again", code="session_ended"
            )
        if self.external_session_id and self.external_session_id != session["external_session_id"]:
            query = "UPDATE sessions SET external_session_id = ? WHERE id = ?"
            db.execute(query, (self.external_session_id, self.id))
            emit(db, now, events.StoreChanged(run_id=session["run_id"], command=self.kind))
        status = self.status or (session["status"] if session["stale_at"] else "active")
        if status != session["status"] and status not in _DEAD_STATUSES:
            emit(db, now, events.SessionChanged(**sessions.event_fields(session), status=status))
        return _record_heartbeat(db, now, self.id, status)


class EndSession(Command):
    """End a session, and release or keep each of its claims by its `resume_policy`."""

    kind = rpc.END_SESSION
    id: str
    status: str = "ended"
    is_final: bool = False  # the agent will not come back, so its tasks are unassigned
    release_all: bool = False  # release its claims whatever their resume policies

    def apply(self, db: sqlite3.Connection, now: float) -> SessionRecord:
        session = _existing(db, self.id)
        if session["ended_at"]:
            raise Refused(f"session {self.id} has already ended ({session['status']})", code="session_ended")
        if self.status == "active":
            raise Refused(
                "a session that ends cannot be `active`; give another status, or none", code="invalid_status"
            )
        sessions.close_session(db, now, session, self.status, release_all=self.release_all)
        claim_queue.refuse_session(db, self.id)
        if self.is_final:
            tasks.unassign_tasks_of(db, now, session["agent_id"])
        claim_queue.grant_waiting(db, now)
        return session_record(_existing(db, self.id))


class MarkStale(Command):
    """Mark every session that has missed its heartbeat as stale."""

    kind = "sessions.mark_stale"

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        for session in sessions.overdue_sessions(db, now):
            sessions.close_session(db, now, session, "stale")
        claim_queue.grant_waiting(db, now)


COMMANDS = (Register, Heartbeat, EndSession, MarkStale)


def _existing(db: sqlite3.Connection, session_id: str) -> sqlite3.Row:
    session: sqlite3.Row | None = db.execute("SELECT * FROM sessions WHERE id = ?", (session_id,)).fetchone()
    if not session:
        raise Refused(f"there is no session {session_id}; `roundtable sessions` lists them", code="not_found")
    return session


def _record_heartbeat(db: sqlite3.Connection, now: float, session_id: str, status: str) -> SessionRecord:
    """Set a session's status and deadline, then renew its claims, or close it if it is stale or ended."""
    values = {"id": session_id, "now": now, "status": status, "cursor": last_event_id(db)}
    db.execute(
        """UPDATE sessions SET status = :status, last_seen_at = :now, stale_at = :now + stale_after_s,
           last_event_id = :cursor WHERE id = :id""",
        values,
    )
    session = _existing(db, session_id)
    if status in _DEAD_STATUSES:
        sessions.close_session(db, now, session, status)
        claim_queue.grant_waiting(db, now)
        return session_record(_existing(db, session_id))
    db.execute(
        """UPDATE claims SET expires_at = max(:now + ttl_seconds, :until)
           WHERE session_id = :id AND status = 'active'""",
        values | {"until": session["stale_at"]},
    )
    return session_record(session)
