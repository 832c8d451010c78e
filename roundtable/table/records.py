"""The table's records, as tools and `--json` return them.

They are plain dicts at run time. Users rely on the keys, so never rename one. Times are RFC 3339 strings.
"""

from typing import Literal, TypedDict

from roundtable.store.events import EventRecord

ClaimType = Literal["write", "exclusive", "read", "review"]
ClaimStatus = Literal["active", "released", "revoked", "expired", "suspended"]
ResumePolicy = Literal["hold", "release"]  # what happens to a claim when its session dies
TaskStatus = Literal["open", "in_progress", "blocked", "in_review", "done", "cancelled"]
Risk = Literal["low", "normal", "high"]


class ClaimRecord(TypedDict):
    """An agent's claim on a resource."""

    id: str
    resource_id: str
    resource_type: str
    path: str
    symbol: str | None
    agent_id: str
    session_id: str | None
    claim_type: ClaimType
    status: ClaimStatus
    task_id: str | None
    run_id: str | None
    base_hash: str | None
    rationale: str
    resume_policy: ResumePolicy
    fence: int
    ttl_seconds: float
    created_at: str
    expires_at: str
    reason: str


class ClaimTicket(TypedDict):
    """The first reply to a request for claims."""

    ticket: str  # identifies the request while it waits
    claims: list[ClaimRecord]  # empty if it has to wait


class SessionRecord(TypedDict):
    """An agent's connection to the table, which stays alive while the agent sends heartbeats."""

    id: str
    agent_id: str
    run_id: str | None
    adapter: str
    status: str
    cwd: str
    provider: str | None
    model: str | None
    external_session_id: str | None
    resume_command: str | None
    mcp_socket: str | None
    pid: int | None
    registered_at: str
    last_seen_at: str
    last_event_id: int
    stale_at: str | None
    ended_at: str | None


class TaskRecord(TypedDict):
    """A piece of work, with at most one owner."""

    id: str
    title: str
    body_md: str
    status: TaskStatus
    priority: int
    risk: Risk
    assigned_agent_id: str | None
    session_id: str | None
    run_id: str | None
    created_at: str
    updated_at: str
    depends_on: list[str]
    waiting_for: list[str]  # those of `depends_on` that are not done


class TurnRecord(TypedDict):
    """An agent's request for a turn in a run, where only one agent has the turn at a time."""

    id: int
    run_id: str
    agent_id: str
    reason_md: str
    status: str
    updated_at: str
    request_event_id: int


class MemoryRecord(TypedDict):
    """A note that an agent has left for others."""

    id: str
    scope: str
    kind: str
    title: str
    body_md: str
    importance: float
    status: Literal["active", "stale"]
    stale_reason_md: str | None
    source_event_id: int | None
    task_id: str | None
    agent_id: str | None
    created_at: str


class DecisionRecord(TypedDict):
    """A decision and the reasons for it."""

    id: str
    decision: str
    rationale_md: str
    decided_by: str
    proposal_id: str | None
    task_id: str | None
    created_at: str


class Briefing(TypedDict):
    """What an agent needs to know when it resumes a session."""

    session: SessionRecord
    tasks: list[TaskRecord]
    claims: list[ClaimRecord]
    lost_claims: list[ClaimRecord]
    events: list[EventRecord]
    events_left_out: int
    next_step: str
