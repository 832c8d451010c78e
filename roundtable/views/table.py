"""The whole table at one moment, for `roundtable table`, `roundtable watch` and the tools of the same names.

These views are typed dictionaries, since they are printed as JSON whose keys must not change.
"""

import sqlite3
from collections.abc import Collection
from typing import Any, Literal, TypedDict

from roundtable.core.text import clip
from roundtable.journal.history import has_a_process
from roundtable.store.events import EventRecord, event_of, event_record, last_event_id, not_internal
from roundtable.table import runs, tasks, turns
from roundtable.table.claims import Claim
from roundtable.table.records import ClaimRecord, SessionRecord, TaskRecord, TurnRecord
from roundtable.table.sessions import session_record
from roundtable.views.store import Store

DEFAULT_LIMIT, MAX_EVENTS = 10, 200
MAX_LISTED = 100


class BriefTask(TypedDict):
    """A task in a list."""

    id: str
    title: str


class BriefProposal(TypedDict):
    """A proposal in a list."""

    id: str
    status: str
    title: str
    revision: int


class BriefApproval(TypedDict):
    """An approval in a list."""

    id: str
    status: str
    subject: str
    proposal_id: str | None


class BriefLanding(TypedDict):
    """A landing in a list."""

    id: str
    status: str
    proposal_id: str


class BriefAgent(TypedDict):
    """An agent in a list."""

    id: str


class Waiting(TypedDict):
    """What cannot go on until somebody acts."""

    blocked_tasks: list[BriefTask]
    proposals: list[BriefProposal]
    approvals: list[BriefApproval]


class Counts(TypedDict):
    """How many records of each kind the table has."""

    agents: int
    tasks: int
    claims: int
    proposals: int
    transactions: int
    memory: int


class TableTotals(TypedDict):
    """What `roundtable table` prints."""

    runs: list[runs.TableRunRecord]  # oldest first
    counts: Counts


class Watch(Waiting):
    """A page of events, with the table's counts and its latest landings."""

    run_id: str | None
    paused_runs: list[runs.TableRunRecord]
    active_agents: int
    open_tasks: int
    active_claims: int
    suspended_claims: int
    transactions: list[BriefLanding]
    events: list[EventRecord]
    next_after_event_id: int
    has_more_events: bool


class TableState(Waiting):
    """All that is unfinished at the table. Each list has at most `MAX_LISTED` items."""

    runs: list[runs.TableRunRecord]  # newest first
    agents: list[BriefAgent]
    tasks: list[TaskRecord]
    claims: list[ClaimRecord]
    sessions: list[SessionRecord]
    turns: list[TurnRecord]
    cut: list[str]  # the names of the lists that were cut off at `MAX_LISTED`
    counts: Counts
    last_event_id: int


def table_totals(store: Store, members: Collection[str]) -> TableTotals:
    """Return the table runs and the counts of records. `members` are the configured agents."""
    with store.snapshot() as db:
        return {"runs": _current(store, runs.table_runs(db)), "counts": _counts(db, members)}


def watch(store: Store, members: Collection[str], run_id: str | None, limit: int, after: int | None) -> Watch:
    """Return the table's state, with the events after the id `after`, or the newest if that is None.

    `run_id` filters only the events. `members` are the configured agents.
    """
    limit = min(limit, MAX_EVENTS) if limit > 0 else DEFAULT_LIMIT
    of_the_run = "AND run_id = :run_id" if run_id else ""
    with store.snapshot() as db:
        rows = db.execute(
            f"""SELECT * FROM events WHERE id > :after {of_the_run} AND {not_internal()}
                ORDER BY id {"DESC" if after is None else "ASC"} LIMIT :limit""",
            {"after": after or 0, "run_id": run_id, "limit": limit + 1},
        ).fetchall()
        events = [event_record(event_of(row)) for row in sorted(rows[:limit], key=lambda row: row["id"])]
        return {
            "run_id": run_id,
            "paused_runs": [run for run in _current(store, runs.active_runs(db)) if run["pauses"]],
            "active_agents": len(_agents(db, members)),
            "open_tasks": _count(db, "tasks WHERE status IN ('open', 'in_progress', 'blocked', 'in_review')"),
            "active_claims": _count(db, "claims WHERE status = 'active'"),
            "suspended_claims": _count(db, "claims WHERE status = 'suspended'"),
            **_waiting(db),
            "transactions": _newest(db, "id, status, proposal_id FROM transactions", limit),
            "events": events,
            "next_after_event_id": events[-1]["id"]
            if events
            else last_event_id(db)
            if after is None
            else after,
            "has_more_events": after is not None and len(rows) > limit,
        }


def table_state(store: Store, members: Collection[str], run_id: str | None) -> TableState:
    """Return what is unfinished. With a `run_id`, the runs, tasks and turns are only that run's."""
    limit = MAX_LISTED + 1
    with store.snapshot() as db:
        chosen = [runs.named_table_run(db, run_id)] if run_id else runs.table_runs(db)
        active = [run["id"] for run in chosen if run["status"] == "active"]
        held = db.execute(f"SELECT * FROM claims WHERE status IN ('active', 'suspended') LIMIT {limit}")
        living = db.execute(f"SELECT * FROM sessions WHERE stale_at IS NOT NULL LIMIT {limit}")
        state: TableState = {
            "runs": _current(store, chosen[::-1]),
            "agents": [{"id": name} for name in _agents(db, members)],
            "tasks": [
                {**task, "body_md": clip(task["body_md"], 500)}
                for task in tasks.unfinished(db, run_id, limit)
            ],
            "claims": [Claim.of(row).record for row in held],
            **_waiting(db),
            "sessions": [session_record(row) for row in living],
            "turns": [turns.turn_record(turn) for each in active for turn in turns.unfinished(db, each)],
            "cut": [],
            "counts": _counts(db, members),
            "last_event_id": last_event_id(db),
        }
    for name, records in state.items():
        if isinstance(records, list) and len(records) > MAX_LISTED:
            del records[MAX_LISTED:]
            state["cut"].append(name)
    return state


def row_count(store: Store, table: Literal["tasks", "proposals", "debates"]) -> int:
    """Return the number of rows in an SQL table. No row is ever deleted, so that is the highest rowid."""
    with store.snapshot() as db:
        return db.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] or 0


def _counts(db: sqlite3.Connection, members: Collection[str]) -> Counts:
    return {
        "agents": len(_agents(db, members)),
        "tasks": _count(db, "tasks"),
        "claims": _count(db, "claims"),
        "proposals": _count(db, "proposals"),
        "transactions": _count(db, "transactions"),
        "memory": _count(db, "memories"),
    }


def _agents(db: sqlite3.Connection, members: Collection[str]) -> list[str]:
    """Return the agents that are configured, and those with a living session."""
    living = db.execute("SELECT agent_id FROM sessions WHERE stale_at IS NOT NULL")
    return list(dict.fromkeys([*members, *(row[0] for row in living)]))


def _waiting(db: sqlite3.Connection) -> Waiting:
    return {
        "blocked_tasks": _newest(db, "id, title FROM tasks WHERE status = 'blocked'"),
        "proposals": _newest(
            db, "id, status, title, revision FROM proposals WHERE status IN ('pending', 'in_review')"
        ),
        "approvals": _newest(
            db, "id, status, subject, proposal_id FROM approvals WHERE status = 'requested'"
        ),
    }


def _newest(db: sqlite3.Connection, selection: str, limit: int = MAX_EVENTS) -> list[Any]:
    """Return the last `limit` rows as dictionaries, oldest first."""
    return [dict(row) for row in db.execute(f"SELECT {selection} ORDER BY number DESC LIMIT ?", (limit,))][
        ::-1
    ]


def _count(db: sqlite3.Connection, rows: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])


def _current(store: Store, records: list[runs.TableRunRecord]) -> list[runs.TableRunRecord]:
    """Drop the pauses of runs whose process has died, since those will not go on by themselves."""
    return [
        {**run, "pauses": []} if run["pauses"] and not has_a_process(store.folder, run["id"]) else run
        for run in records
    ]
