"""Registering, renewing and ending an agent's session, for an agent CLI that does not use the MCP bridge."""

from roundtable.client.actions.connection import Connection
from roundtable.table import rpc
from roundtable.table.lost_claims import unreported_losses
from roundtable.table.records import Briefing, SessionRecord


def register_session(connection: Connection, session: rpc.NewSession) -> SessionRecord:
    """Record a session, with the resume pattern that is configured for its adapter. Nothing is launched."""
    from roundtable.config.load import load_team  # it imports pydantic, which a heartbeat does not need

    pattern = load_team(connection.root, connection.env).resume_pattern(session["adapter"])
    return rpc.register_session(connection.call, {**session, "resume_pattern": pattern})


def send_heartbeat(
    connection: Connection, session_id: str, status: str | None = None, external_session_id: str | None = None
) -> SessionRecord:
    """Show that a session is alive, which also renews its claims."""
    return rpc.send_heartbeat(connection.call, session_id, status, external_session_id)


def take_loss_warning(connection: Connection, session: SessionRecord) -> str | None:
    """Return a warning about the claims that a session has lost, if it has not had that warning yet."""
    with connection.root.reader.snapshot() as db:
        losses = unreported_losses(db, session["id"], session["agent_id"])
    if losses.ids:
        rpc.mark_losses_reported(connection.call, losses.ids)
    return losses.warning if losses.claims else None


def end_session(connection: Connection, session_id: str, status: str = "ended") -> SessionRecord:
    """End a session. Its agent's claims follow their resume policies."""
    return rpc.end_session(connection.call, session_id, status)


def resume_session(
    connection: Connection, session_id: str | None = None, agent_id: str | None = None
) -> Briefing:
    """Reconcile the claims of a session, or of an agent's latest one, and return its briefing."""
    return rpc.resume_session(connection.call, session_id, agent_id)
