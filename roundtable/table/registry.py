"""The session registry's work: it passes on heartbeats, notices their absence, and briefs who comes back."""

import time
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from roundtable.core.secrets import Redactor
from roundtable.store.database import Reader
from roundtable.store.rpc import Call, R, ReturnsReply, write
from roundtable.table import rpc, sessions
from roundtable.table.briefing import briefing, session_to_resume
from roundtable.table.records import (
    Briefing,
)
from roundtable.table.session_commands import EndSession, Heartbeat, MarkStale, Register


class Resume(BaseModel):
    session_id: str | None = None
    agent_id: str | None = None


class Registry:
    def __init__(self, reader: Reader, call: Call) -> None:
        self._reader, self._call = reader, call
        self.handlers: dict[str, tuple[type[Any], Callable[[Any, str], Any]]] = {
            rpc.RESUME: (Resume, self._resume),
            **{command.kind: (command, self._write) for command in (Register, Heartbeat, EndSession)},
        }

    def keep_time(self) -> None:
        with self._reader.snapshot() as db:
            due = sessions.silent(db, time.time())
        if due:
            self._write(MarkStale())

    def _resume(self, asked: Resume, request_id: str) -> Briefing:
        with self._reader.snapshot(or_empty=True) as db:
            session = session_to_resume(db, asked.session_id, asked.agent_id)
        rpc.reconcile_claims(
            self._call, agent_id=session["agent_id"], run_id=session["run_id"], request_id=request_id
        )
        with self._reader.snapshot() as db:
            return briefing(db, session, time.time())

    def _write(self, command: ReturnsReply[R], request_id: str | None = None) -> R:
        return write(self._call, Redactor({}), command, request_id)  # callers redact: only they hold keys
