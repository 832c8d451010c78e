"""Looking at the table. Each function reads inside one snapshot, so its parts agree with each other."""

import sqlite3
from collections.abc import Collection

from roundtable.core.text import clip, one_line
from roundtable.store.events import EventRecord, event_of, event_record, last_event_id
from roundtable.store.rows import Record
from roundtable.table import tasks, turns
from roundtable.table.claims import Claim
from roundtable.table.sessions import session_record

DEFAULT_LIMIT, MAX_EVENTS = 10, 200
MAX_LISTED = 100
_AWAITING = {
    "blocked_tasks": "id, title FROM tasks WHERE status = 'blocked'",
    "proposals": "id, status, title, revision FROM proposals WHERE status IN ('pending', 'in_review')",
    "approvals": "id, status, subject, proposal_id FROM approvals WHERE status = 'requested'",
}
_COUNTS = {
    "open_tasks": "tasks WHERE status IN ('open', 'in_progress', 'blocked', 'in_review')",
    "active_claims": "claims WHERE status = 'active'",
    "suspended_claims": "claims WHERE status = 'suspended'",
}


def watch(
    db: sqlite3.Connection, members: Collection[str], run_id: str | None, limit: int, after: int | None
) -> Record:
    """Without `after`, the newest events; with it, those that follow. `run_id` filters only the events."""
    limit = min(limit, MAX_EVENTS) if limit > 0 else DEFAULT_LIMIT
    rows = db.execute(
        f"""SELECT * FROM events WHERE id > :after {"AND run_id = :run_id" if run_id else ""}
            ORDER BY id {"DESC" if after is None else "ASC"} LIMIT :limit""",
        {"after": after or 0, "run_id": run_id, "limit": limit + 1},
    ).fetchall()
    events = [event_record(event_of(row)) for row in sorted(rows[:limit], key=lambda row: row["id"])]
    return {
        "run_id": run_id,
        "active_agents": len(agents(db, members)),
        **{name: _count(db, rows) for name, rows in _COUNTS.items()},
        **_awaiting(db),
        "transactions": _listed(db, "id, status, proposal_id FROM transactions", limit)[::-1],
        "events": events,
        "next_after_event_id": events[-1]["id"] if events else last_event_id(db) if after is None else after,
        "has_more_events": after is not None and len(rows) > limit,
    }


def state(db: sqlite3.Connection, members: Collection[str], runs: list[Record], run_id: str | None) -> Record:
    """Each list is cut at `MAX_LISTED`, and `cut` names those that were."""
    most = MAX_LISTED + 1
    held = db.execute(f"SELECT * FROM claims WHERE status IN ('active', 'suspended') LIMIT {most}")
    living = db.execute(f"SELECT * FROM sessions WHERE stale_at IS NOT NULL LIMIT {most}")
    active = [run["id"] for run in runs if run["status"] == "active"]
    lists = {
        "runs": runs[::-1],
        "agents": [{"id": name} for name in agents(db, members)],
        "tasks": [
            task | {"body_md": clip(task["body_md"], 500)} for task in tasks.unfinished(db, run_id, most)
        ],
        "claims": [Claim.of(row).record for row in held],
        **_awaiting(db),
        "sessions": [session_record(row) for row in living],
        "turns": [turns.turn_record(turn) for each in active for turn in turns.unfinished(db, each)],
    }
    cut = [name for name, records in lists.items() if len(records) > MAX_LISTED]
    return {name: records[:MAX_LISTED] for name, records in lists.items()} | {
        "cut": cut,
        "counts": totals(db, members),
    }


def in_words(event: EventRecord) -> str:
    data = event["data"]
    subject = data.get("resource_id") or data.get("title") or data.get("session_id") or data.get("goal")
    task = event["task_id"] and f"({event['task_id']})"
    words = [
        event["type"],
        event["actor_id"] and f"by {event['actor_id']}",
        subject,
        task,
        *(data.get(key) for key in ("status", "proposal_id", "approval_id", "transaction_id")),
    ]
    reason = f": {data['reason']}" if data.get("reason") else ""
    return one_line(" ".join(filter(None, words)) + reason)


def totals(db: sqlite3.Connection, members: Collection[str]) -> dict[str, int]:
    return {
        "agents": len(agents(db, members)),
        "tasks": _count(db, "tasks"),
        "claims": _count(db, "claims"),
        "proposals": _count(db, "proposals"),
        "transactions": _count(db, "transactions"),
        "memory": _count(db, "memories"),
    }


def agents(db: sqlite3.Connection, members: Collection[str]) -> list[str]:
    """Those that are configured, and those with a living session."""
    living = db.execute("SELECT agent_id FROM sessions WHERE stale_at IS NOT NULL")
    return list(dict.fromkeys([*members, *(row[0] for row in living)]))


def _awaiting(db: sqlite3.Connection) -> dict[str, list[Record]]:
    return {name: _listed(db, rows, MAX_EVENTS)[::-1] for name, rows in _AWAITING.items()}


def _listed(db: sqlite3.Connection, rows: str, limit: int) -> list[Record]:
    """The newest first."""
    return [dict(row) for row in db.execute(f"SELECT {rows} ORDER BY number DESC LIMIT ?", (limit,))]


def _count(db: sqlite3.Connection, rows: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])
