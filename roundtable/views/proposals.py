"""Proposals, each at its latest revision, with their votes and their patch."""

import sqlite3
from dataclasses import dataclass

from roundtable.landing.records import APPROVING, OPEN, find_proposal, latest_per_agent, patch_of, row_by_id
from roundtable.landing.replies import ProposalStatus
from roundtable.views.store import MAX_ROWS, Store
from roundtable.workflows.team.findings import VoteFindings, findings_of_task


@dataclass(frozen=True)
class VoteCount:
    """The votes on one revision. Abstentions are left out."""

    approving: int
    opposing: int


@dataclass(frozen=True)
class ProposalView:
    """A proposal in brief, for a list."""

    id: str
    title: str
    status: ProposalStatus
    author: str
    revision: int
    votes: VoteCount | None  # None if nobody has voted on this revision
    waiting_approval_id: str | None
    created_at: float

    @property
    def is_open(self) -> bool:
        return self.status in OPEN


@dataclass(frozen=True)
class Review:
    """One agent's vote or security review."""

    reviewer: str | None  # None for the automatic scan for secrets
    verdict: str
    reason_md: str


@dataclass(frozen=True)
class ProposalDetails:
    """All that a person needs to judge a proposal, apart from its gates."""

    proposal: ProposalView
    summary_md: str
    rejection: str | None  # why it was rejected
    votes: list[Review]
    security_reviews: list[Review]
    findings: list[VoteFindings]  # of a team's reviewers, by revision
    paths: list[str]
    patch: str
    run_id: str | None


def named_proposal(store: Store, proposal_id: str) -> ProposalView:
    with store.snapshot() as db:
        return _proposal(db, row_by_id(db, "proposals", proposal_id, "proposal"))


def recent_proposals(store: Store) -> list[ProposalView]:
    """Return the newest proposals, newest first."""
    with store.snapshot() as db:
        rows = db.execute(f"SELECT * FROM proposals ORDER BY number DESC LIMIT {MAX_ROWS}").fetchall()
        return [_proposal(db, row) for row in rows]


def open_proposals(store: Store, run_id: str) -> list[ProposalView]:
    """Return a run's proposals that may yet land, oldest first."""
    query = "SELECT * FROM proposals WHERE status IN (?, ?) AND run_id = ? ORDER BY number LIMIT ?"
    with store.snapshot() as db:
        return [_proposal(db, row) for row in db.execute(query, (*OPEN, run_id, MAX_ROWS)).fetchall()]


def proposal_details(store: Store, proposal_id: str) -> ProposalDetails:
    with store.snapshot() as db:
        row, proposal = row_by_id(db, "proposals", proposal_id, "proposal"), find_proposal(db, proposal_id)
        votes, reviews = (
            latest_per_agent(db, "votes", proposal),
            latest_per_agent(db, "security_reviews", proposal),
        )
        return ProposalDetails(
            proposal=_proposal(db, row),
            summary_md=proposal.summary_md,
            rejection=row["reason_md"],
            votes=[Review(each["agent_id"], each["vote"], each["reason_md"]) for each in votes],
            security_reviews=[
                Review(each["agent_id"], each["status"], each["summary_md"]) for each in reviews
            ],
            findings=[
                each
                for each in findings_of_task(db, row["run_id"], row["task_id"])
                if each.proposal_id == proposal_id
            ],
            paths=proposal.paths,
            patch=patch_of(db, proposal.id, proposal.revision) or "",
            run_id=proposal.run_id,
        )


def latest_proposal_of(store: Store, task_id: str) -> ProposalDetails | None:
    with store.snapshot() as db:
        query = "SELECT id FROM proposals WHERE task_id = ? ORDER BY number DESC LIMIT 1"
        row = db.execute(query, (task_id,)).fetchone()
        return proposal_details(store, row["id"]) if row else None


def _proposal(db: sqlite3.Connection, row: sqlite3.Row) -> ProposalView:
    query = "SELECT id FROM approvals WHERE proposal_id = ? AND +status = 'requested'"
    approval = db.execute(query, (row["id"],)).fetchone()
    return ProposalView(
        id=row["id"],
        title=row["title"],
        status=row["status"],
        author=row["agent_id"],
        revision=row["revision"],
        votes=_vote_count(db, row["id"], row["revision"]),
        waiting_approval_id=approval["id"] if approval else None,
        created_at=row["created_at"],
    )


def _vote_count(db: sqlite3.Connection, proposal_id: str, revision: int) -> VoteCount | None:
    """Count each agent's last vote."""
    query = "SELECT agent_id, vote FROM votes WHERE proposal_id = ? AND revision = ? ORDER BY number"
    votes = list(dict(db.execute(query, (proposal_id, revision)).fetchall()).values())
    approving = sum(vote in APPROVING for vote in votes)
    return VoteCount(approving, len(votes) - approving - votes.count("abstain")) if votes else None
