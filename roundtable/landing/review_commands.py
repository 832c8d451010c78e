"""The commands that judge one revision of a proposal: votes, security reviews and a human's approval."""

import sqlite3
from typing import Literal, cast

from roundtable.core.errors import Refused
from roundtable.landing.proposal_commands import event_fields
from roundtable.landing.records import APPROVING, open_proposal, row_by_id
from roundtable.landing.replies import ApprovalRecord, SecurityReviewRecord, Vote, VoteRecord
from roundtable.landing.verdicts import TeamReview
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import Record, as_record, insert, new_id
from roundtable.store.writer import Command
from roundtable.table import tasks

_APPROVAL_EVENTS: dict[str, type[events.ApprovalEvent]] = {
    "requested": events.ApprovalRequested,
    "approved": events.ApprovalApproved,
    "denied": events.ApprovalDenied,
    "answered": events.ApprovalAnswered,
}


class CastVote(Command):
    """Record a vote. It replaces the same agent's earlier vote on this revision."""

    kind = "vote.cast"
    proposal_id: str
    revision: int | None
    agent_id: str
    session_id: str | None
    vote: Vote
    reason_md: str
    confidence: float | None

    def apply(self, db: sqlite3.Connection, now: float) -> VoteRecord:
        proposal = open_proposal(db, self.proposal_id, self.revision)
        if self.vote in APPROVING and proposal.is_by(self.agent_id, self.session_id):
            raise Refused(
                f"{proposal.id} is your own work, which you cannot approve; call proposal.request_review",
                code="own_work",
            )
        vote = {"id": new_id("vote"), **self.model_dump(), "revision": proposal.revision, "created_at": now}
        insert(db, "votes", **vote)
        emit(db, now, events.VoteCast(**event_fields(proposal, self.agent_id), status=self.vote))
        return cast(VoteRecord, as_record(vote))


class ReviewSecurity(Command):
    """Record a security review, or only the scan for secrets if there is no verdict.

    If the scan has findings, the review is rejected whatever the verdict.
    """

    kind = "security.review"
    proposal_id: str
    revision: int
    agent_id: str | None
    session_id: str | None
    verdict: Literal["approved", "rejected"] | None
    summary_md: str
    findings: list[str]

    def apply(self, db: sqlite3.Connection, now: float) -> SecurityReviewRecord:
        proposal = open_proposal(db, self.proposal_id, self.revision)
        if self.verdict == "approved" and proposal.is_by(self.agent_id, self.session_id):
            raise Refused(
                f"{proposal.id} is your own work, whose security another must approve", code="own_work"
            )
        review: Record = self.model_dump(exclude={"findings"}) | {"id": new_id("review"), "created_at": now}
        review["status"] = "rejected" if self.findings else self.verdict or "approved"
        insert(db, "security_reviews", **review)
        about = event_fields(proposal, self.agent_id)
        emit(db, now, events.SecurityReviewed(**about, status=review["status"]))
        return cast(SecurityReviewRecord, as_record(review) | {"findings": self.findings})


class RecordTeamReview(Command):
    """Record what a team's review of a revision has found, in place of any earlier review of it."""

    kind = "proposal.team_review"
    proposal_id: str
    revision: int
    review: TeamReview

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        proposal = open_proposal(db, self.proposal_id, self.revision)
        query = "UPDATE revisions SET team_review = ? WHERE proposal_id = ? AND revision = ?"
        db.execute(query, (self.review.model_dump_json(), proposal.id, proposal.revision))
        emit(db, now, events.TeamReviewed(**event_fields(proposal, "system")))


class RequestApproval(Command):
    """Ask a human for approval. If the proposal already has an unanswered request, return that request."""

    kind = "approval.request"
    subject: str
    reason_md: str
    proposal_id: str | None
    task_id: str | None
    requested_by: str | None

    def apply(self, db: sqlite3.Connection, now: float) -> ApprovalRecord:
        approval: Record = self.model_dump() | {
            "id": new_id("approval"),
            "status": "requested",
            "created_at": now,
        }
        if self.proposal_id:
            proposal = open_proposal(db, self.proposal_id)
            query = "SELECT * FROM approvals WHERE proposal_id = ? AND status = 'requested'"
            if waiting := db.execute(query, (proposal.id,)).fetchone():  # a human is asked once
                return cast(ApprovalRecord, as_record(waiting))
            approval |= {"revision": proposal.revision, "task_id": proposal.task_id}
        insert(db, "approvals", **approval)
        return _emit_approval(db, now, approval["id"], self.requested_by)


class DecideApproval(Command):
    """Record a human's answer. It can be changed until the patch has landed."""

    kind = "approval.decide"
    approval_id: str
    status: Literal["approved", "denied"]
    note: str
    only_if_waiting: bool = False  # the user saw it unanswered, and does not mean to overrule an answer

    def apply(self, db: sqlite3.Connection, now: float) -> ApprovalRecord:
        approval = row_by_id(db, "approvals", self.approval_id, "approval")
        if approval["status"] == "void":
            raise Refused(
                f"{self.approval_id} is void: its patch has been replaced or rejected since it was asked for",
                code="approval_void",
            )
        if approval["status"] == self.status or (self.only_if_waiting and approval["status"] != "requested"):
            raise Refused(f"{self.approval_id} is already {approval['status']}", code="approval_decided")
        if approval["proposal_id"]:
            open_proposal(db, approval["proposal_id"], approval["revision"])
        query = "UPDATE approvals SET status = ?, note = ?, decided_at = ? WHERE id = ?"
        db.execute(query, (self.status, self.note, now, self.approval_id))
        return _emit_approval(db, now, self.approval_id, "human")


COMMANDS = (CastVote, ReviewSecurity, RecordTeamReview, RequestApproval, DecideApproval)


def answer_question(db: sqlite3.Connection, now: float, approval_id: str, answer: str) -> None:
    """Close a request that is about no patch with the user's own words, which may mean yes or no."""
    query = "UPDATE approvals SET status = 'answered', note = ?, decided_at = ? WHERE id = ?"
    db.execute(query, (answer, now, approval_id))
    _emit_approval(db, now, approval_id, "human")


def _emit_approval(db: sqlite3.Connection, now: float, approval_id: str, actor: str | None) -> ApprovalRecord:
    """Emit the event for an approval's current status, and return the approval."""
    approval = row_by_id(db, "approvals", approval_id, "approval")
    event = _APPROVAL_EVENTS[approval["status"]](
        run_id=tasks.run_of(db, approval["task_id"]),
        actor_id=actor,
        task_id=approval["task_id"],
        approval_id=approval_id,
        proposal_id=approval["proposal_id"],
        title=approval["subject"],
    )
    emit(db, now, event)
    return cast(ApprovalRecord, as_record(approval))
