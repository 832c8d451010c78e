"""The record of a run's pull request, and of each round in which the run has answered feedback on it.

A round is stored before any of its work, with the keys of the comments and checks that it takes up. So
each of those is acted on once, and a command that finds an open round finishes it.
"""

import json
import sqlite3
from typing import Literal

from pydantic import BaseModel

from roundtable.core.errors import Refused
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.rows import insert
from roundtable.store.writer import Command

PullRequestState = Literal["open", "merged", "closed"]
# A round is `carried_over` if a conflict kept its work from being pushed. The next round then replies for it.
RoundOutcome = Literal["pushed", "not_pushed", "carried_over"]


class PullRequestLink(BaseModel):
    """A pull request's number and address, which `--json` prints as `pr`."""

    number: int
    url: str


class PullRequestRecord(PullRequestLink):
    """A run's pull request, as it was last seen."""

    run_id: str
    repository: str  # its address, since the number means nothing once `origin` names another
    state: PullRequestState
    head: str  # the commit at the tip of the forge's branch


class Feedback(BaseModel):
    """One comment, review, failed check or conflict."""

    key: str  # the same whenever it is seen again
    label: str  # how a reply names it


class Round(BaseModel):
    """One follow-up of a run, which answers some feedback with a push and a reply."""

    number: int  # from 1, in each run
    feedback: list[Feedback]
    text: str  # the requirement that is added to the run
    start: str  # the tip of the forge's branch before the round
    merges: str | None = None  # the commit to merge first, if the feedback includes a conflict
    # Set if they all did before such a merge. Any that it breaks would otherwise be excused as old failures.
    all_tests_must_pass: bool = False
    reply_key: str  # in its reply's hidden marker; random, so that nobody can post that marker first
    outcome: RoundOutcome | None = None  # None while it is open


def last_line_of_round(number: int) -> str:
    """Return the line by which a round's follow-up is known. Redaction may change its other lines."""
    return f"(This is feedback {number} on the pull request.)"


def pull_request_of(db: sqlite3.Connection, run_id: str) -> PullRequestRecord | None:
    row = db.execute("SELECT * FROM pull_requests WHERE run_id = ?", (run_id,)).fetchone()
    return PullRequestRecord(**row) if row else None


def open_pull_requests(db: sqlite3.Connection) -> list[PullRequestRecord]:
    """Return the pull requests that were open when they were last seen, oldest first."""
    query = "SELECT * FROM pull_requests WHERE state = 'open' ORDER BY rowid"
    return [PullRequestRecord(**row) for row in db.execute(query)]


def rounds_of(db: sqlite3.Connection, run_id: str) -> list[Round]:
    """Return a run's rounds, oldest first. Only the last can be open."""
    rows = db.execute("SELECT * FROM pull_request_rounds WHERE run_id = ? ORDER BY number", (run_id,))
    return [Round.model_validate({**row, "feedback": json.loads(row["feedback"])}) for row in rows]


def open_round_of(db: sqlite3.Connection, run_id: str) -> Round | None:
    return next((each for each in rounds_of(db, run_id) if not each.outcome), None)


class RecordPullRequest(Command):
    """Store what is now known of a run's pull request."""

    kind = "pull_request.record"
    record: PullRequestRecord

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        new, old = self.record, pull_request_of(db, self.record.run_id)
        db.execute(
            """INSERT INTO pull_requests (run_id, repository, number, url, state, head)
               VALUES (:run_id, :repository, :number, :url, :state, :head)
               ON CONFLICT (run_id)
               DO UPDATE SET repository = :repository, url = :url, state = :state, head = :head""",
            new.model_dump(),
        )
        if not old or old.state != new.state:
            changed = events.PullRequestChanged
            emit(db, now, changed(run_id=new.run_id, number=new.number, url=new.url, state=new.state))


class BeginRound(Command):
    """Store a new round. If the one before it is still open, that is carried over into this one."""

    kind = "pull_request.begin_round"
    run_id: str
    round: Round

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        round = self.round
        if round.number != len(rounds_of(db, self.run_id)) + 1:
            raise Refused(f"another command is following run {self.run_id}", code="run_taken_over")
        query = "UPDATE pull_request_rounds SET outcome = 'carried_over' WHERE run_id = ? AND outcome IS NULL"
        db.execute(query, (self.run_id,))
        row = round.model_dump()
        insert(
            db, "pull_request_rounds", run_id=self.run_id, **row | {"feedback": json.dumps(row["feedback"])}
        )
        labels = [each.label for each in round.feedback]
        emit(db, now, events.RoundBegan(run_id=self.run_id, round=round.number, feedback=labels))


class EndRound(Command):
    """Record that a round's reply has been posted."""

    kind = "pull_request.end_round"
    run_id: str
    number: int
    outcome: RoundOutcome

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        query = "UPDATE pull_request_rounds SET outcome = ? WHERE run_id = ? AND number = ?"
        db.execute(query, (self.outcome, self.run_id, self.number))
        emit(db, now, events.RoundEnded(run_id=self.run_id, round=self.number, outcome=self.outcome))


class RequestPushApproval(Command):
    """Ask a human whether a change may be pushed, unless that has been asked. The id names the change."""

    kind = "pull_request.request_approval"
    approval_id: str
    run_id: str
    subject: str
    reason_md: str

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        query = """INSERT OR IGNORE INTO approvals (id, status, subject, reason_md, requested_by, created_at)
                   VALUES (?, 'requested', ?, ?, 'system', ?)"""
        if db.execute(query, (self.approval_id, self.subject, self.reason_md, now)).rowcount:
            request = events.ApprovalRequested(
                run_id=self.run_id,
                actor_id="system",
                task_id=None,
                approval_id=self.approval_id,
                proposal_id=None,
                title=self.subject,
            )
            emit(db, now, request)


COMMANDS = (RecordPullRequest, BeginRound, EndRound, RequestPushApproval)
