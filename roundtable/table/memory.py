"""Memories and decisions, which agents record for each other. Memories are found by full-text search."""

import re
import sqlite3
from typing import cast

from roundtable.core.errors import Refused
from roundtable.core.text import UNSPACED
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import Record, as_record, insert, int_if_whole, new_id
from roundtable.store.writer import Command
from roundtable.table import tasks
from roundtable.table.records import DecisionRecord, MemoryRecord

MAX_TERMS = 32
DEFAULT_IMPORTANCE = 50  # on a scale from 0 to 100
_UNSPACED = re.compile(f"[{UNSPACED}]")  # each such character is indexed as a word


class RecordMemory(Command):
    """Record a memory, and index its words for search."""

    kind = "memory.record"
    scope: str
    memory_kind: str
    title: str
    body_md: str
    importance: float
    source_event_id: int | None
    task_id: str | None
    agent_id: str | None

    def apply(self, db: sqlite3.Connection, now: float) -> MemoryRecord:
        columns = self.model_dump(exclude={"memory_kind"}) | {
            "id": new_id("memory"),
            "kind": self.memory_kind,
        }
        columns["source_event_id"] = self.source_event_id or None  # models write 0 for none
        if self.source_event_id:
            query = "SELECT json_extract(data, '$.task_id') FROM events WHERE id = ?"
            if not (source := db.execute(query, (self.source_event_id,)).fetchone()):
                raise Refused(
                    f"there is no event {self.source_event_id}; table.watch has their ids", code="not_found"
                )
            columns["task_id"] = self.task_id or source[0]
        number = insert(db, "memories", status="active", created_at=now, **columns)
        insert(
            db,
            "memory_words",
            rowid=number,
            title=_split_unspaced(self.title),
            body=_split_unspaced(self.body_md),
        )
        memory = _memory(db, columns["id"])
        _emit(db, now, events.MemoryRecorded, memory, self.agent_id)
        return memory


class MarkStale(Command):
    """Mark a memory as no longer true."""

    kind = "memory.mark_stale"
    memory_id: str
    reason_md: str
    agent_id: str | None

    def apply(self, db: sqlite3.Connection, now: float) -> MemoryRecord:
        memory = _memory(db, self.memory_id)
        query = "UPDATE memories SET status = 'stale', stale_reason_md = ? WHERE id = ?"
        db.execute(query, (self.reason_md, self.memory_id))
        _emit(db, now, events.MemoryMarkedStale, memory, self.agent_id)
        return _memory(db, self.memory_id)


class RecordDecision(Command):
    """Record a decision."""

    kind = "decision.record"
    decision: str
    rationale_md: str
    decided_by: str
    proposal_id: str | None
    task_id: str | None

    def apply(self, db: sqlite3.Connection, now: float) -> DecisionRecord:
        columns = {"id": new_id("decision"), **self.model_dump(), "created_at": now}
        insert(db, "decisions", **columns)
        event = events.DecisionRecorded(
            run_id=tasks.run_of(db, self.task_id),
            actor_id=self.decided_by,
            task_id=self.task_id,
            decision_id=columns["id"],
            title=self.decision,
        )
        emit(db, now, event)
        return cast(DecisionRecord, as_record(columns))


COMMANDS = (RecordMemory, MarkStale, RecordDecision)


def search(db: sqlite3.Connection, query: str, filters: Record, limit: int, skip: int) -> list[MemoryRecord]:
    """Return the memories that match a query, best match first.

    A memory must have every word of the query. If no memory does, any one word is enough. The words are
    quoted, so none acts as a search operator.
    """
    words = [word for word in query.replace("\0", " ").split() if re.search(r"[^\W_]", word)][:MAX_TERMS]
    terms = ['"{}"'.format(_split_unspaced(word).replace('"', '""')) for word in words]
    given = {column: value for column, value in filters.items() if value is not None}
    found = f"""FROM memory_words JOIN memories ON number = memory_words.rowid WHERE memory_words MATCH :words
                {"".join(f" AND {column} = :{column}" for column in given)}"""
    for operator in (" AND ", " OR ") if terms else ():
        values = given | {"words": operator.join(terms), "limit": limit, "skip": skip}
        if db.execute(f"SELECT 1 {found}", values).fetchone():
            order = "bm25(memory_words, 3, 1), importance DESC, number DESC"
            rows = db.execute(f"SELECT memories.* {found} ORDER BY {order} LIMIT :limit OFFSET :skip", values)
            return [_record(row) for row in rows]
    return []


def most_important(
    db: sqlite3.Connection, scope: str | None, task_id: str | None, limit: int
) -> list[MemoryRecord]:
    """Return the most important active memories, optionally of one scope or one task."""
    rows = db.execute(
        """SELECT * FROM memories WHERE status = 'active' AND coalesce(scope = :scope, 1)
           AND (:task IS NULL OR task_id = :task OR scope IN (:task, 'task:' || :task))
           ORDER BY importance DESC, number DESC LIMIT :limit""",
        {"scope": scope, "task": task_id, "limit": limit},
    )
    return [_record(row) for row in rows]


def latest_decisions(db: sqlite3.Connection, task_id: str | None, limit: int) -> list[DecisionRecord]:
    """Return the newest decisions, of one task or of all."""
    query = "SELECT * FROM decisions WHERE ?1 IS NULL OR task_id = ?1 ORDER BY number DESC LIMIT ?2"
    return [cast(DecisionRecord, as_record(row)) for row in db.execute(query, (task_id, limit))]


def _emit(
    db: sqlite3.Connection,
    now: float,
    event_class: type[events.MemoryEvent],
    memory: MemoryRecord,
    actor: str | None,
) -> None:
    event = event_class(
        run_id=None, actor_id=actor, task_id=memory["task_id"], memory_id=memory["id"], title=memory["title"]
    )
    emit(db, now, event)


def _memory(db: sqlite3.Connection, memory_id: str) -> MemoryRecord:
    if not (row := db.execute("SELECT * FROM memories WHERE id = ?", (memory_id,)).fetchone()):
        raise Refused(f"there is no memory {memory_id}; memory.query finds their ids", code="not_found")
    return _record(row)


def _record(row: sqlite3.Row) -> MemoryRecord:
    return cast(MemoryRecord, as_record(row) | {"importance": int_if_whole(row["importance"])})


def _split_unspaced(text: str) -> str:
    """Put spaces around each character of a script that is written without them, such as Chinese."""
    return _UNSPACED.sub(r" \g<0> ", text)
