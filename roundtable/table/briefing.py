"""The briefing for an agent that resumes a session: its tasks, its claims, new events, and its next step."""

import sqlite3

from roundtable.core.errors import RoundtableError
from roundtable.store.events import event_of, event_record, not_internal
from roundtable.table import tasks
from roundtable.table.claims import Claim, claims_where
from roundtable.table.records import Briefing, TaskRecord
from roundtable.table.sessions import session_record

MAX_EVENTS = 20


def session_to_resume(db: sqlite3.Connection, session_id: str | None, agent_id: str | None) -> sqlite3.Row:
    """Return the session with this id, or else the agent's most recently seen session."""
    column, value = ("id", session_id) if session_id else ("agent_id", agent_id)
    query = f"SELECT * FROM sessions WHERE {column} = ? ORDER BY last_seen_at DESC"
    session: sqlite3.Row | None = db.execute(query, (value,)).fetchone()
    if not session:
        which = value if session_id else f"of the agent {value}"
        raise RoundtableError(
            f"there is no session {which}; `roundtable sessions` lists them", code="not_found"
        )
    return session


def briefing(db: sqlite3.Connection, session: sqlite3.Row, now: float) -> Briefing:
    """Return a session's briefing, which covers the events since the session was last seen."""
    agent, since = session["agent_id"], session["last_event_id"]
    held = claims_where(db, "agent_id = ? AND status IN ('active', 'suspended')", agent)
    lost = claims_where(
        db,
        """id IN (SELECT json_extract(data, '$.claim_id') FROM events
                  WHERE id > ?1 AND type IN ('claim.released', 'claim.expired', 'claim.revoked')
                  AND json_extract(data, '$.agent_id') = ?2 AND json_extract(data, '$.actor_id') != ?2)""",
        since,
        agent,
    )
    lost += [claim for claim in held if claim.status == "active" and claim.expires_at <= now]
    lost = [
        each for each in lost if not any(it.resource == each.resource and it.expires_at > now for it in held)
    ]
    finished = {row[0] for row in db.execute("SELECT id FROM tasks WHERE status IN ('done', 'cancelled')")}
    lost = [claim for claim in lost if claim.task_id not in finished]
    own_tasks = tasks.unfinished_of(db, agent)
    new_events = f"""FROM events WHERE id > ? AND {not_internal()}
               AND type NOT LIKE 'step.%' AND type NOT LIKE 'debate.%'"""
    events = db.execute(f"SELECT * {new_events} ORDER BY id DESC LIMIT {MAX_EVENTS}", (since,)).fetchall()
    return {
        "session": session_record(session),
        "tasks": own_tasks,
        "claims": [claim.record for claim in held],
        "lost_claims": [claim.record for claim in lost],
        "events": [event_record(event_of(event)) for event in reversed(events)],
        "events_left_out": db.execute(f"SELECT count(*) {new_events}", (since,)).fetchone()[0] - len(events),
        "next_step": _next_step(db, own_tasks, held, lost),
    }


def _next_step(
    db: sqlite3.Connection, own_tasks: list[TaskRecord], held: list[Claim], lost: list[Claim]
) -> str:
    if changed := [claim.resource.id for claim in held if claim.status == "suspended"]:
        return (
            f"Read {', '.join(changed)} again: the text is not what you claimed. Then call resource.renew "
            "with the base_hash from resource.get, or release the claim."
        )
    if lost:
        return f"Claim {', '.join(claim.resource.id for claim in lost)} again before you edit any of it."
    for task in own_tasks:
        if task["status"] == "in_progress":
            return f"Go on with {task['id']}: {task['title']}"
    for task in own_tasks:
        if task["status"] == "open" and not task["waiting_for"]:
            return f"Start {task['id']}: {task['title']}"
    if free := tasks.next_free(db):
        return f"Take {free['id']}: {free['title']}"
    return (
        f"Wait: {own_tasks[0]['id']} cannot go on yet."
        if own_tasks
        else "No task is waiting. Release what you no longer need."
    )
