"""The commands that make, revise and close a proposal."""

import json
import sqlite3
from typing import Any, TypedDict

from pydantic import BaseModel

from roundtable.core.errors import Refused
from roundtable.landing.records import Change, Proposal, find_proposal, open_proposal, proposal_record
from roundtable.landing.replies import ProposalRecord
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import insert, new_id
from roundtable.store.writer import Command
from roundtable.table import claim_queue, claims, sessions, tasks
from roundtable.table.claims import Holder
from roundtable.table.resources import Resource


class Revision(BaseModel):
    """One version of a proposal's patch."""

    patch: str  # the text for reviewers; what lands is `changes`
    changes: list[Change]
    secrets: list[tuple[str, int, str]]  # the path, line and kind of each secret that it adds


class ProposalMeta(BaseModel):
    """Everything about a new proposal except its patch."""

    task_id: str
    author: Holder
    title: str
    summary_md: str
    risk: str
    details: dict[str, Any]


class Propose(Command):
    """Record a new proposal."""

    kind = "proposal.create"
    meta: ProposalMeta
    branch: str | None
    revision: Revision

    def apply(self, db: sqlite3.Connection, now: float) -> ProposalRecord:
        meta, proposal_id = self.meta, new_id("proposal")
        insert(
            db,
            "proposals",
            **meta.model_dump(exclude={"author", "details"}) | meta.author._asdict(),
            id=proposal_id,
            run_id=tasks.get_task(db, meta.task_id)["run_id"],
            details=json.dumps(meta.details),
            branch=self.branch,
            status="pending",
            revision=1,
            created_at=now,
        )
        _add_revision(db, now, proposal_id, 1, self.revision, events.ProposalCreated)
        return proposal_record(db, proposal_id)


class Revise(Command):
    """Replace a proposal's patch. Votes, reviews and approvals of earlier revisions no longer count."""

    kind = "proposal.revise"
    proposal_id: str
    author: Holder
    revision: Revision
    addendum: str = ""  # appended to the proposal's summary

    def apply(self, db: sqlite3.Connection, now: float) -> ProposalRecord:
        proposal = open_proposal(db, self.proposal_id)
        if not self.author.is_same_agent(proposal.author):
            raise Refused(
                f"only its author, {proposal.agent_id}, may change {proposal.id}; vote `revise` instead",
                code="not_author",
            )
        summary = "\n\n".join(dict.fromkeys(filter(None, (proposal.summary_md, self.addendum))))
        query = "UPDATE proposals SET revision = revision + 1, summary_md = ? WHERE id = ?"
        db.execute(query, (summary, proposal.id))
        _void_approvals(db, proposal.id)
        _add_revision(db, now, proposal.id, proposal.revision + 1, self.revision, events.ProposalRevised)
        return proposal_record(db, proposal.id)


class RequestReview(Command):
    """Mark a proposal as ready for votes."""

    kind = "proposal.request_review"
    proposal_id: str
    actor: str | None

    def apply(self, db: sqlite3.Connection, now: float) -> ProposalRecord:
        proposal = open_proposal(db, self.proposal_id)
        db.execute("UPDATE proposals SET status = 'in_review' WHERE id = ?", (proposal.id,))
        emit(db, now, events.ReviewRequested(**event_fields(proposal, self.actor)))
        return proposal_record(db, proposal.id)


class Reject(Command):
    """Close a proposal without landing it."""

    kind = "proposal.reject"
    proposal_id: str
    reason_md: str
    actor: str | None

    def apply(self, db: sqlite3.Connection, now: float) -> ProposalRecord:
        proposal = open_proposal(db, self.proposal_id)
        db.execute(
            "UPDATE proposals SET status = 'rejected', reason_md = ? WHERE id = ?",
            (self.reason_md, proposal.id),
        )
        _void_approvals(db, proposal.id)
        emit(
            db,
            now,
            events.ProposalRejected(**event_fields(proposal, self.actor), reason=self.reason_md[:300]),
        )
        unpin_claims(db, now, proposal)
        return proposal_record(db, proposal.id)


COMMANDS = (Propose, Revise, RequestReview, Reject)


class _EventFields(TypedDict):
    run_id: str | None
    actor_id: str | None
    task_id: str
    proposal_id: str
    revision: int
    title: str


def event_fields(proposal: Proposal, actor: str | None) -> _EventFields:
    """Return the fields that every event about this proposal has."""
    return {
        "run_id": proposal.run_id,
        "actor_id": actor,
        "task_id": proposal.task_id,
        "proposal_id": proposal.id,
        "revision": proposal.revision,
        "title": proposal.title,
    }


def own_claims(db: sqlite3.Connection, proposal: Proposal, path: str) -> list[claims.Claim]:
    """Return the author's claims that allow writing to a file or a part of it, even if they are overdue."""
    held = claims.overlapping(db, Resource("file", path), ("write", "exclusive"))
    return [claim for claim in held if claim.holder.is_same_agent(proposal.author)]


def pin_claims(db: sqlite3.Connection, proposal: Proposal) -> None:
    """Record the claims that a proposal needs in the `backing` table.

    Such claims are not released when their session or their task ends.
    """
    db.execute("DELETE FROM backing WHERE proposal_id = ?", (proposal.id,))
    held = {claim.id for path in proposal.paths for claim in own_claims(db, proposal, path)}
    db.executemany("INSERT INTO backing VALUES (?, ?)", [(claim_id, proposal.id) for claim_id in held])


def unpin_claims(db: sqlite3.Connection, now: float, proposal: Proposal) -> None:
    """Forget the claims that a proposal needed, and release those that were kept only for it."""
    backing = "id IN (SELECT claim_id FROM backing WHERE proposal_id = ?) AND +status = 'active'"
    pinned = claims.claims_where(db, backing, proposal.id)
    db.execute("DELETE FROM backing WHERE proposal_id = ?", (proposal.id,))
    for claim in pinned:
        task = db.execute("SELECT status FROM tasks WHERE id = ?", (claim.task_id,)).fetchone()
        is_orphaned = claim.resume_policy == "release" and sessions.has_died(
            db, claim.session_id or claim.agent_id
        )
        if is_orphaned or (task and task["status"] in tasks.FINISHED):
            claims.release_unless_needed(db, now, claim, "its work is over")
    claim_queue.grant_waiting(db, now)


def _void_approvals(db: sqlite3.Connection, proposal_id: str) -> None:
    query = (
        "UPDATE approvals SET status = 'void' WHERE proposal_id = ? AND status IN ('requested', 'approved')"
    )
    db.execute(query, (proposal_id,))


def _add_revision(
    db: sqlite3.Connection,
    now: float,
    proposal_id: str,
    number: int,
    revision: Revision,
    event_class: type[events.ProposalEvent],
) -> None:
    stored = revision.model_dump(mode="json")
    columns = {key: json.dumps(stored[key]) for key in ("changes", "secrets")}
    insert(
        db,
        "revisions",
        proposal_id=proposal_id,
        revision=number,
        patch=revision.patch,
        created_at=now,
        **columns,
    )
    proposal = find_proposal(db, proposal_id)
    pin_claims(db, proposal)
    emit(db, now, event_class(**event_fields(proposal, proposal.agent_id)))
