"""Requests for a human's approval."""

import sqlite3
from dataclasses import asdict, dataclass, fields
from typing import cast

from roundtable.journal.records import Run
from roundtable.landing.records import find_proposal, last_test_run, patch_of, row_by_id
from roundtable.landing.replies import ApprovalRecord
from roundtable.landing.verdicts import verdict_of
from roundtable.store.rows import as_record, select_rows
from roundtable.views.store import Store
from roundtable.views.tasks import run_of_task
from roundtable.workflows.team import assignments


@dataclass(frozen=True)
class ApprovalView:
    """A question to a human, with the answer if there is one."""

    id: str
    status: str
    subject: str
    reason_md: str
    proposal_id: str | None
    revision: int | None  # the proposal's revision; the answer applies to this revision only
    task_id: str | None
    requested_by: str | None
    note: str  # the reason that came with the answer
    created_at: float
    decided_at: float | None

    @property
    def is_waiting(self) -> bool:
        return self.status == "requested"

    def as_json(self) -> ApprovalRecord:
        """Return the approval as `--json` prints it, with its times in RFC 3339."""
        return cast(ApprovalRecord, as_record(asdict(self)))


def named_approval(store: Store, approval_id: str) -> ApprovalView:
    with store.snapshot() as db:
        return _approval(row_by_id(db, "approvals", approval_id, "approval"))


def find_approval(store: Store, approval_id: str) -> ApprovalView | None:
    with store.snapshot() as db:
        return next(map(_approval, select_rows(db, "approvals", {"id": approval_id})), None)


def listed_approvals(store: Store, *, answered_too: bool = False, limit: int = -1) -> list[ApprovalView]:
    """Return the unanswered approvals, or all with `answered_too`, oldest first. -1 means no `limit`."""
    with store.snapshot() as db:
        rows = select_rows(db, "approvals", {"status": None if answered_too else "requested"}, limit)
    return [_approval(row) for row in rows]


def waiting_approval_count(store: Store) -> int:
    with store.snapshot() as db:
        return int(db.execute("SELECT count(*) FROM approvals WHERE status = 'requested'").fetchone()[0])


def approval_patch(store: Store, approval: ApprovalView) -> str | None:
    """Return the patch that the approval asks about, or None if the approval is not for a proposal."""
    with store.snapshot() as db:
        return patch_of(db, approval.proposal_id, approval.revision)


def approval_changed_tests(store: Store, approval: ApprovalView) -> list[str]:
    """Describe the changed tests that a test run has found in the patch that the approval asks about."""
    if not approval.proposal_id:
        return []
    with store.snapshot() as db:
        proposal = find_proposal(db, approval.proposal_id)
        run = last_test_run(db, proposal) if proposal.revision == approval.revision else None
    return [test.description for test in verdict_of(run).changed] if run else []


def resume_hint(store: Store, approval: ApprovalView) -> str:
    """Return a sentence that says how to resume the team that asked, or "" if no stopped team asked."""
    with store.snapshot() as db:
        return assignments.resume_hint(db, approval.task_id)


def run_blocked_by(store: Store, approval: ApprovalView) -> Run | None:
    """Return the team that asked, if it has stopped only because none of its tasks could go on."""
    run = run_of_task(store, approval.task_id) if approval.task_id else None
    return run if run and run.status == "failed" and run.facts.get("blocked") else None


def waiting_approvals_of(store: Store, run_id: str) -> list[ApprovalView]:
    """Return the unanswered approvals that a run's tasks have asked for, oldest first."""
    query = """SELECT approvals.* FROM approvals JOIN tasks ON tasks.id = task_id
               WHERE approvals.status = 'requested' AND tasks.run_id = ? ORDER BY approvals.number"""
    with store.snapshot() as db:
        return [_approval(row) for row in db.execute(query, (run_id,))]


def _approval(row: sqlite3.Row) -> ApprovalView:
    return ApprovalView(**{field.name: row[field.name] for field in fields(ApprovalView)})
