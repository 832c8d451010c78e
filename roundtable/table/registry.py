"""The session registry, which records heartbeats, notices stale sessions, and briefs returning agents."""

import time

from pydantic import BaseModel

from roundtable.core.secrets import Redactor
from roundtable.store.database import Reader
from roundtable.store.rpc import Call, Handlers, R, ReturnsReply, write
from roundtable.table import rpc, sessions
from roundtable.table.briefing import briefing, session_to_resume
from roundtable.table.records import Briefing
from roundtable.table.session_commands import EndSession, Heartbeat, MarkStale, Register
from roundtable_supervisor.clock import settled_time


class ResumeRequest(BaseModel):
    """A request for the briefing of a session, or of an agent's latest session."""

    session_id: str | None = None
    agent_id: str | None = None


class SessionRegistry:
    """The handlers of the requests about sessions in `table.rpc`."""

    def __init__(self, reader: Reader, call: Call) -> None:
        self._reader, self._call = reader, call
        self.handlers: Handlers = {
            rpc.RESUME: (ResumeRequest, self._resume),
            **{command.kind: (command, self._write) for command in (Register, Heartbeat, EndSession)},
        }

    def expire_overdue(self) -> None:
        """Mark the sessions that have missed their heartbeat as stale, if there are any."""
        with self._reader.snapshot() as db:
            due = sessions.overdue_sessions(db, time.time())
        if due:
            self._write(MarkStale())

    def _resume(self, request: ResumeRequest, request_id: str) -> Briefing:
        with self._reader.snapshot(or_empty=True) as db:
            session = session_to_resume(db, request.session_id, request.agent_id)
        rpc.reconcile_claims(
            self._call, agent_id=session["agent_id"], run_id=session["run_id"], request_id=request_id
        )
        with self._reader.snapshot() as db:
            return briefing(db, session, settled_time())

    def _write(self, command: ReturnsReply[R], request_id: str | None = None) -> R:
        return write(self._call, Redactor({}), command, request_id)  # only callers know the secrets
