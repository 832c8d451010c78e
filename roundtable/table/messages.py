"""The user's messages to a table run with no team. Its agents get them with the result of their next tool."""

import sqlite3

from roundtable.journal.message_commands import AddUserMessage
from roundtable.journal.messages import UserMessage, record_delivery, user_messages
from roundtable.store.writer import Command


class AddTableMessage(AddUserMessage):
    """Store a message for one of the agents that work at a table, or for all of them."""

    kind = "table.add_message"

    def seats(self, db: sqlite3.Connection) -> list[str]:
        query = """SELECT agent_id FROM sessions WHERE ended_at IS NULL AND coalesce(run_id, ?1) = ?1
                   UNION SELECT agent_id FROM claims WHERE status = 'active' AND coalesce(run_id, ?1) = ?1
                   UNION SELECT agent_id FROM turns WHERE run_id = ?1
                   UNION SELECT assigned_agent_id FROM tasks WHERE run_id = ?1 ORDER BY 1"""
        return [name for (name,) in db.execute(query, (self.run_id,)) if name]


class MarkDelivered(Command):
    """Record that an agent has received messages with a tool's result."""

    kind = "table.mark_delivered"
    run_id: str
    agent_id: str
    numbers: list[int]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        record_delivery(db, now, self.run_id, self.agent_id, self.numbers)


COMMANDS = (AddTableMessage, MarkDelivered)


def undelivered(db: sqlite3.Connection, agent_id: str) -> dict[str, list[UserMessage]]:
    """Return, by run, the messages for an agent that it has not had.

    An agent whose session is registered with one run gets no other run's messages to every agent.
    """
    runs = db.execute(
        """SELECT id FROM runs WHERE status = 'running' AND kind = 'table'
           AND json_extract(facts, '$.team') IS NULL AND id IN (SELECT run_id FROM messages)"""
    ).fetchall()
    if not runs:
        return {}
    query = "SELECT run_id FROM sessions WHERE agent_id = ? AND ended_at IS NULL AND run_id IS NOT NULL"
    own_runs = {run_id for (run_id,) in db.execute(query, (agent_id,))}
    found = {}
    for (run_id,) in runs:
        addresses = (agent_id, None) if run_id in own_runs or not own_runs else (agent_id,)
        messages = (each for each in user_messages(db, run_id) if each.to in addresses)
        if waiting := [each for each in messages if agent_id not in each.read_by]:
            found[run_id] = waiting
    return found
