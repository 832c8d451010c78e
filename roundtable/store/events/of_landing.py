"""The events of landing: proposals, reviews, approvals and the merge queue."""

from roundtable.store.events.base import Event
from roundtable.store.events.of_table import TableEvent


class ProposalEvent(TableEvent):
    """The base of events about one revision of a proposal."""

    task_id: str
    proposal_id: str
    revision: int
    title: str


class ProposalCreated(ProposalEvent):
    """A patch has been proposed."""

    type = "proposal.created"


class ProposalRevised(ProposalEvent):
    """A proposal's patch has been replaced."""

    type = "proposal.revised"


class ReviewRequested(ProposalEvent):
    """A proposal is ready for votes."""

    type = "proposal.review_requested"


class TeamReviewed(ProposalEvent):
    """A team has finished its review of a proposal."""

    type = "proposal.team_reviewed"


class ProposalRejected(ProposalEvent):
    """A proposal has been closed without landing."""

    type = "proposal.rejected"
    reason: str


class VoteCast(ProposalEvent):
    """An agent has voted on a proposal."""

    type = "vote.cast"
    status: str  # the vote


class SecurityReviewed(ProposalEvent):
    """A security review of a proposal has been recorded."""

    type = "security.reviewed"
    status: str


class PatchQueued(ProposalEvent):
    """A proposal has joined the merge queue."""

    type = "patch.queued"


class PatchRefused(ProposalEvent):
    """The merge queue has refused to land a proposal."""

    type = "patch.refused"
    reason: str


class BatchBegan(Event):
    """The merge queue has begun to test several patches together."""

    type = "batch.began"
    proposal_ids: list[str]


class BatchSplit(Event):
    """Patches that were tested together cannot land together. The suspects will be tested alone."""

    type = "batch.split"
    proposal_ids: list[str]
    tree: str
    reason: str
    suspects: list[str]


class PatchApplied(ProposalEvent):
    """A proposal has landed."""

    type = "patch.applied"
    transaction_id: str
    tested_tree: str | None = None
    batch: list[str] | None = None  # the proposals that were tested together in that tree


class PatchRolledBack(ProposalEvent):
    """A landing has been undone."""

    type = "patch.rolled_back"
    transaction_id: str


class ApprovalEvent(TableEvent):
    """The base of events about one request for a human's approval."""

    task_id: str | None
    approval_id: str
    proposal_id: str | None
    title: str


class ApprovalRequested(ApprovalEvent):
    """An agent has asked for a human's approval."""

    type = "approval.requested"


class ApprovalApproved(ApprovalEvent):
    """A human has approved a request."""

    type = "approval.approved"


class ApprovalDenied(ApprovalEvent):
    """A human has denied a request."""

    type = "approval.denied"


class ApprovalAnswered(ApprovalEvent):
    """A human has answered a question in words, with neither an approval nor a denial."""

    type = "approval.answered"


class TestRunQueued(Event):
    """A test run has joined the merge queue."""

    type = "test.queued"
    is_internal = True
    test_run_id: str
    proposal_id: str | None


class TestRunFinished(TableEvent):
    """A test run has passed or failed, or could not be run."""

    type = "test.finished"
    task_id: str | None
    test_run_id: str
    proposal_id: str | None
    status: str


class JobTaken(Event):
    """The integrator, which runs the merge queue, has started or restarted one of the queue's jobs."""

    type = "job.taken"
    is_internal = True
    job: int
    tries: int


class LandingPostponed(Event):
    """An outage, or its batch, has kept a landing's files from being written. Its job goes on waiting."""

    type = "landing.postponed"
    is_internal = True
    job: int
    reason: str


class LandingBegan(Event):
    """A proposal has passed every gate, and its files are about to be written."""

    type = "landing.began"
    is_internal = True
    proposal_id: str
    transaction_id: str


class RollbackBegan(Event):
    """The files of a landing are about to be restored."""

    type = "rollback.began"
    is_internal = True
    proposal_id: str
    transaction_id: str
