"""Proposals, their revisions and their transactions, as the store holds them."""

import json
import sqlite3
from typing import NamedTuple, cast

from pydantic import BaseModel

from roundtable.core.errors import Refused
from roundtable.landing.replies import (
    FileRecord,
    ProposalRecord,
    ProposalStatus,
    TestRunRecord,
    TransactionRecord,
)
from roundtable.store.rows import Record, as_record
from roundtable.table.claims import Holder

OPEN = ("pending", "in_review")
APPROVING = ("approve", "approve_with_notes")
OBJECTING = ("revise", "reject", "veto")


class Version(NamedTuple):
    """A file's mode and contents, as `PatchFiles` keeps them."""

    mode: str
    blob: str  # git's id for the content, with no filter applied


class Change(BaseModel):
    """What a patch does to one file. A version of None means that the file does not exist."""

    path: str
    before: Version | None
    after: Version | None
    hunks: list[tuple[int, int]] = []

    @property
    def outline(self) -> FileRecord:
        return {
            "path": self.path,
            "status": "added" if not self.before else "deleted" if not self.after else "changed",
            "base": self.before.blob if self.before else None,
        }


class Proposal(BaseModel):
    """A proposed patch, at its latest revision."""

    id: str
    status: ProposalStatus
    revision: int
    task_id: str
    run_id: str | None
    agent_id: str
    session_id: str | None
    title: str
    summary_md: str
    branch: str | None  # None if it lands in the checkout
    changes: list[Change]
    secrets: list[tuple[str, int, str]]  # the path, line and kind of each secret that it adds

    @property
    def author(self) -> Holder:
        return Holder(self.agent_id, self.session_id)

    def is_by(self, agent_id: str | None, session_id: str | None) -> bool:
        """Return whether this agent or this session wrote the proposal, even if under another name."""
        return agent_id == self.agent_id or bool(session_id and session_id == self.session_id)

    @property
    def is_by_a_seat(self) -> bool:
        """Whether a team's seat wrote it, and not an outside agent."""
        return self.run_id is not None and self.author == Holder.seat(self.run_id, self.agent_id)

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.changes]


def row_by_id(db: sqlite3.Connection, table: str, record_id: str, what: str) -> sqlite3.Row:
    """Return the row of a table that has this id, or refuse with a message that calls it `what`."""
    row: sqlite3.Row | None = db.execute(f"SELECT * FROM {table} WHERE id = ?", (record_id,)).fetchone()
    if not row:
        raise Refused(f"there is no {what} {record_id}", code="not_found")
    return row


def find_proposal(db: sqlite3.Connection, proposal_id: str) -> Proposal:
    """Return the proposal with this id, or refuse if there is none."""
    row = row_by_id(db, "proposals", proposal_id, "proposal")
    query = "SELECT changes, secrets FROM revisions WHERE proposal_id = ? AND revision = ?"
    changes, secrets = map(json.loads, db.execute(query, (proposal_id, row["revision"])).fetchone())
    return Proposal.model_validate({**row, "changes": changes, "secrets": secrets})


def changes_of(db: sqlite3.Connection, proposal_id: str, revision: int) -> list[Change]:
    """Return what one revision of a proposal does to each file, or refuse if there is no such revision."""
    query = "SELECT changes FROM revisions WHERE proposal_id = ? AND revision = ?"
    if not (row := db.execute(query, (proposal_id, revision)).fetchone()):
        raise Refused(f"{proposal_id} has no revision {revision}", code="not_found")
    return [Change.model_validate(each) for each in json.loads(row["changes"])]


def open_proposal(db: sqlite3.Connection, proposal_id: str, revision: int | None = None) -> Proposal:
    """Return a proposal that may still be changed or judged, or refuse.

    With `revision`, also refuse if that is not its latest.
    """
    proposal = find_proposal(db, proposal_id)
    if proposal.status not in OPEN:
        raise Refused(
            f"{proposal_id} is {proposal.status.replace('_', ' ')}; for more changes, make a new proposal",
            code="proposal_closed",
        )
    if db.execute("SELECT 1 FROM transactions WHERE proposal_id = ?", (proposal_id,)).fetchone():
        raise Refused(f"{proposal_id} has passed its gates, and is landing now", code="proposal_landing")
    if revision not in (None, proposal.revision):
        raise Refused(
            f"{proposal_id} is at revision {proposal.revision}, not {revision}; read it again",
            code="stale_revision",
        )
    return proposal


def latest_per_agent(
    db: sqlite3.Connection, table: str, proposal: Proposal, which: str = "1"
) -> list[sqlite3.Row]:
    """Return each agent's last vote or review of a proposal's latest revision.

    Only the last row counts for each agent name, and also for each session, so that an agent cannot vote
    twice under two names. `which` is a further SQL condition.
    """
    query = f"SELECT * FROM {table} WHERE proposal_id = ? AND revision = ? AND {which} ORDER BY number"
    rows = list(
        {row["agent_id"]: row for row in db.execute(query, (proposal.id, proposal.revision))}.values()
    )
    last_of = {row["session_id"]: row for row in sorted(rows, key=lambda row: row["number"])}
    return [row for row in rows if not row["session_id"] or last_of[row["session_id"]] is row]


def open_objections(db: sqlite3.Connection, proposal_id: str, revision: int) -> list[sqlite3.Row]:
    """Return the objections to earlier revisions that their voters have not withdrawn by a later vote."""
    query = """SELECT agent_id, vote, reason_md, created_at FROM votes
               WHERE proposal_id = :id AND revision < :revision
               UNION ALL
               SELECT agent_id, CASE verdict WHEN 'rejected' THEN 'reject' END, summary_md, created_at
               FROM security_reviews WHERE proposal_id = :id AND revision < :revision AND verdict IS NOT NULL
               ORDER BY created_at"""
    last = {row["agent_id"]: row for row in db.execute(query, {"id": proposal_id, "revision": revision})}
    return [row for row in last.values() if row["vote"] in OBJECTING]


def last_approval(db: sqlite3.Connection, proposal: Proposal) -> sqlite3.Row | None:
    """Return the approval that counts for the latest revision: an unanswered one, or the last answered."""
    query = """SELECT * FROM approvals WHERE proposal_id = ? AND revision = ?
               ORDER BY status = 'requested' DESC, decided_at DESC"""
    approval: sqlite3.Row | None = db.execute(query, (proposal.id, proposal.revision)).fetchone()
    return approval


def last_test_run(db: sqlite3.Connection, proposal: Proposal) -> sqlite3.Row | None:
    """Return the last finished run of the project's own test command on the latest revision."""
    query = """SELECT * FROM test_runs WHERE proposal_id = ? AND revision = ? AND is_the_gate
               AND status IN ('passed', 'failed') ORDER BY number DESC"""
    run: sqlite3.Row | None = db.execute(query, (proposal.id, proposal.revision)).fetchone()
    return run


def patch_of(db: sqlite3.Connection, proposal_id: str | None, revision: int | None) -> str | None:
    """Return the text of a revision's patch, or None if there is no such revision."""
    query = "SELECT patch FROM revisions WHERE proposal_id = ? AND revision = ?"
    row = db.execute(query, (proposal_id, revision)).fetchone()
    return row["patch"] if row else None


def proposal_record(db: sqlite3.Connection, proposal_id: str, *, with_patch: bool = False) -> ProposalRecord:
    """Return the JSON form of a proposal."""
    row, proposal = row_by_id(db, "proposals", proposal_id, "proposal"), find_proposal(db, proposal_id)
    queued = "SELECT 1 FROM jobs WHERE status = 'waiting' AND proposal_id = ? AND test_run_id IS NULL"
    landed = db.execute("SELECT id FROM transactions WHERE proposal_id = ?", (proposal_id,)).fetchone()
    record: Record = as_record(row, without=("details",)) | json.loads(row["details"])
    record |= {
        "files": [change.outline for change in proposal.changes],
        "queued": bool(db.execute(queued, (proposal_id,)).fetchone()),
        "transaction_id": landed and landed["id"],
    }
    if with_patch:
        record["patch"] = patch_of(db, proposal_id, proposal.revision)
    return cast(ProposalRecord, record)


def transaction_record(row: sqlite3.Row) -> TransactionRecord:
    """Return the JSON form of a row of `transactions`."""
    record = as_record(row, without=("changes", "undo", "notes", "job", "verdict"))
    record["files"] = [Change.model_validate(each).outline for each in json.loads(row["changes"])]
    record["notes"] = json.loads(row["notes"])
    record |= {"evidence": None, "tests_before": "", "attention": [], "tested_tree": None, "batch": []}
    record |= json.loads(row["verdict"] or "{}")
    return cast(TransactionRecord, record)


def test_run_record(row: sqlite3.Row) -> TestRunRecord:
    """Return the JSON form of a row of `test_runs`."""
    record = as_record(row, without=("result",)) | json.loads(row["result"])
    return cast(TestRunRecord, record | {"is_the_gate": bool(row["is_the_gate"])})
