"""The events of the shared table: claims, sessions, tasks, turns, memories and decisions."""

from roundtable.store.events.base import Event


class TableEvent(Event):
    """The base of events that say who acted: an agent, `human`, `system`, `integrator` or None (unnamed)."""

    actor_id: str | None


class ClaimWaiting(TableEvent):
    """A request for claims has joined the claim queue."""

    type = "claim.waiting"
    task_id: str | None
    resource_id: str  # the first few of the request's resources, joined by commas


class ClaimRefused(TableEvent):
    """A request that waited in the claim queue has been refused."""

    type = "claim.refused"
    task_id: str | None
    reason: str


class ClaimEvent(TableEvent):
    """The base of events about one claim."""

    task_id: str | None
    claim_id: str
    agent_id: str  # its holder
    resource_id: str


class ClaimGranted(ClaimEvent):
    """A claim has been granted, or its suspension lifted. The event's id becomes `Claim.fence`."""

    type = "claim.granted"
    claim_type: str


class ClaimRenewed(ClaimEvent):
    """An active claim's TTL has been started again."""

    type = "claim.renewed"
    claim_type: str


class ClaimDeactivated(ClaimEvent):
    """The base of events about a claim that is no longer active."""

    reason: str


class ClaimReleased(ClaimDeactivated):
    """A claim has been given up by its holder, or released because its work is over."""

    type = "claim.released"


class ClaimRevoked(ClaimDeactivated):
    """The operator has taken a claim away from its holder."""

    type = "claim.revoked"


class ClaimExpired(ClaimDeactivated):
    """A claim's TTL has run out."""

    type = "claim.expired"


class ClaimSuspended(ClaimDeactivated):
    """A claim has been suspended, because the claimed text has changed."""

    type = "claim.suspended"


class SessionEvent(TableEvent):
    """The base of events about one session. The actor is the session's agent."""

    session_id: str


class SessionRegistered(SessionEvent):
    """A session has begun, or a stale or ended session has been registered again."""

    type = "session.registered"
    adapter: str


class SessionStatusEvent(SessionEvent):
    """The base of events that give a session a new status."""

    status: str


class SessionChanged(SessionStatusEvent):
    """A heartbeat has reported a new status."""

    type = "session.changed"


class SessionStale(SessionStatusEvent):
    """A session has missed its heartbeat. It may still come back."""

    type = "session.stale"


class SessionEnded(SessionStatusEvent):
    """A session has ended."""

    type = "session.ended"


class TaskCreated(TableEvent):
    """A task has been added."""

    type = "task.created"
    task_id: str
    title: str


class TaskUpdated(TableEvent):
    """A task's status, owner or run has been set."""

    type = "task.updated"
    task_id: str
    status: str
    assigned_agent_id: str | None


class TaskSetAside(TableEvent):
    """A team has stopped working on a task that it cannot finish now."""

    type = "task.set_aside"
    task_id: str
    title: str
    reason: str


class TurnRequested(TableEvent):
    """An agent has asked for a turn. The event's id is the turn's id."""

    type = "agent.turn_requested"


class TurnEvent(TableEvent):
    """The base of events about a turn that has been requested."""

    agent_id: str
    request_event_id: int


class TurnScheduled(TurnEvent):
    """A turn has reached the front of the queue, and its agent may start it."""

    type = "agent.turn_scheduled"


class TurnStarted(TurnEvent):
    """An agent has started its turn."""

    type = "agent.turn_started"


class TurnCompleted(TurnEvent):
    """An agent has finished its turn."""

    type = "agent.turn_completed"


class TurnTimedOut(TurnEvent):
    """A turn was left idle for too long."""

    type = "agent.turn_timed_out"


class MemoryEvent(TableEvent):
    """The base of events about one memory."""

    task_id: str | None
    memory_id: str
    title: str


class MemoryRecorded(MemoryEvent):
    """A memory has been recorded."""

    type = "memory.recorded"


class MemoryMarkedStale(MemoryEvent):
    """A memory has been marked as no longer true."""

    type = "memory.marked_stale"


class DecisionRecorded(TableEvent):
    """A decision has been recorded."""

    type = "decision.recorded"
    task_id: str | None
    decision_id: str
    title: str
