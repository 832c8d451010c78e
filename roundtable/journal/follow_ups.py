"""What the user has told a run after it stopped: a further requirement, or a decision on its plan.

A follow-up is stored before any runner starts, so a crash cannot lose it. Runners read them in order.
"""

import json
import sqlite3
from typing import Any, Literal

from pydantic import BaseModel

from roundtable.core.errors import Interrupted, Refused
from roundtable.journal.clock import end_pauses
from roundtable.journal.records import RunStatus, find_run
from roundtable.store import events
from roundtable.store.events import emit
from roundtable.store.writer import Command

MAX_TEXT_CHARS = 100_000  # of a requirement, a comment or an edited plan

FollowUpKind = Literal[
    "requirement",  # an addition to the task, or the answer to an agent's question
    "plan_comment",  # the plan is to be revised, and shown again
    "plan_edit",  # the user's own version replaces the plan, which is not yet accepted
    "plan_accepted",
]


class FollowUp(BaseModel):
    """One thing that the user has told a run, with the state of the run at that moment."""

    number: int  # from 1, in each run
    kind: FollowUpKind
    text: str
    plan: dict[str, Any] | None  # of a `plan_edit`, in the form that the kind of run gives it
    status_before: RunStatus
    facts_before: dict[str, Any]
    created_at: float


def follow_ups(db: sqlite3.Connection, run_id: str) -> list[FollowUp]:
    """Return a run's follow-ups, oldest first."""
    rows = db.execute("SELECT * FROM follow_ups WHERE run_id = ? ORDER BY number", (run_id,))
    return [
        FollowUp.model_validate({**row, **{key: json.loads(row[key]) for key in ("plan", "facts_before")}})
        for row in rows
    ]


class AddFollowUp(Command):
    """Store a follow-up. The caller holds the run's lock, so no runner is at work.

    Unless it only edits the plan, it leaves the run `interrupted`, so that any resume takes it up.
    """

    kind = "run.follow_up"
    run_id: str
    number: int  # one more than the caller has seen, so that nobody accepts a plan that has just changed
    follow_up: FollowUpKind
    text: str = ""
    plan: dict[str, Any] | None = None

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if not (run := find_run(db, self.run_id)):
            raise Refused(f"there is no run {self.run_id}", code="not_found")
        run.require_not_pruned()
        (count,) = db.execute("SELECT count(*) FROM follow_ups WHERE run_id = ?", (run.id,)).fetchone()
        if self.number != count + 1:
            raise Refused(
                f"another command has just continued run {run.id} or changed its plan; look at it again",
                code="run_taken_over",
            )
        plan, facts = json.dumps(self.plan), json.dumps(run.facts)
        db.execute(
            """INSERT INTO follow_ups (run_id, number, kind, text, plan, status_before, facts_before,
               created_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
            (run.id, self.number, self.follow_up, self.text, plan, run.status, facts, now),
        )
        emit(db, now, events.FollowedUp(run_id=run.id, kind=self.follow_up, text=self.text))
        if self.follow_up == "plan_edit":
            return
        end_pauses(db, run, now, run.pauses)
        if run.status == "failed":  # its steps get new retries, as at any resume of a failed run
            db.execute("UPDATE steps SET written_off = 1 WHERE run_id = ? AND status = 'failed'", (run.id,))
        db.execute(
            """UPDATE runs SET status = 'interrupted', exit_status = ?, halted_by = NULL, sitting = '',
               updated_at = ?, facts = json_remove(facts, '$.problems') WHERE id = ?""",
            (Interrupted.exit_status, now, run.id),
        )


COMMANDS = (AddFollowUp,)
