"""The verdict on a proposal: who has accepted its changed tests, its evidence, and what needs a look."""

import sqlite3
from collections.abc import Sequence

from pydantic import BaseModel

from roundtable.checks.acceptance import Acceptance, JudgedTestChange, PlannedTestChange
from roundtable.checks.attention import Attention, in_order
from roundtable.checks.changed_tests import ChangedTest
from roundtable.checks.evidence import Evidence
from roundtable.checks.verdict import TestVerdict
from roundtable.core.text import one_line
from roundtable.landing.records import OBJECTING, Proposal, last_approval, latest_per_agent


class TeamReview(BaseModel):
    """What a team knew and decided when it reviewed one revision. No tool can write this."""

    planned: list[PlannedTestChange] = []
    shown: list[str] = []  # the ids of the changed tests that the reviewers saw
    judged: list[JudgedTestChange] = []
    evidence: Evidence | None = None  # of the tests that ran before the review
    attention: list[Attention] = []

    @property
    def has_tried_new_tests(self) -> bool:
        """Whether the author's tests have been run on the old code, so that the gate need not do that."""
        return self.evidence in ("fail_to_pass", "no_regressions")

    def unseen(self, changed: Sequence[ChangedTest]) -> list[ChangedTest]:
        """Return the changed tests that the reviewers were not shown."""
        shown = set(self.shown)
        return [test for test in changed if test.test not in shown]


class LandingVerdict(BaseModel):
    """What a landing has shown. The field names are keys of a transaction's JSON."""

    evidence: Evidence | None = None  # None if it landed under an older release
    tests_before: str = ""  # the counts of the tree that it was applied to, if those tests were run
    attention: list[Attention] = []
    tested_tree: str | None = None  # git's id of the tree that the tests ran on
    batch: list[str] = []  # the proposals that were tested together in that tree; empty if it was alone


def team_review_of(db: sqlite3.Connection, proposal_id: str | None, revision: int | None) -> TeamReview:
    """Return a team's review of a revision, which is empty if there has been none."""
    query = "SELECT team_review FROM revisions WHERE proposal_id = ? AND revision = ?"
    row = db.execute(query, (proposal_id, revision)).fetchone()
    return TeamReview.model_validate_json((row and row[0]) or "{}")


def verdict_of(test_run: sqlite3.Row) -> TestVerdict:
    """Return the verdict in a row of `test_runs` that has passed or failed."""
    return TestVerdict.model_validate_json(test_run["result"])


def acceptance_of(
    db: sqlite3.Connection, proposal: Proposal, allowed: Sequence[str], changed: Sequence[ChangedTest]
) -> Acceptance:
    """Return who has accepted a proposal's `changed` tests: a team's judges, or a human for an outside agent.

    A reviewer may accept a whole file, so its word counts only if it saw every test that needs a judge.
    """
    if not proposal.is_by_a_seat:
        approval = last_approval(db, proposal)
        is_approved = bool(approval and approval["status"] == "approved")
        return Acceptance(allowed=allowed, is_for_a_human=True, by_human=is_approved)
    review = team_review_of(db, proposal.id, proposal.revision)
    saw_all = Acceptance(allowed=allowed).needs_no_judge(review.unseen(changed))
    return Acceptance(allowed=allowed, planned=review.planned, judged=review.judged if saw_all else [])


def landing_verdict(
    db: sqlite3.Connection,
    proposal: Proposal,
    tests: TestVerdict | None,
    allowed: Sequence[str],
    about_files: Sequence[Attention],
) -> LandingVerdict:
    """Join the gate's `tests`, the review, the votes and the items about files into a landing's verdict."""
    review, tests = team_review_of(db, proposal.id, proposal.revision), tests or TestVerdict(counts="")
    evidence = tests.evidence or "none"
    if evidence == "no_regressions" and review.evidence == "fail_to_pass":
        evidence = "fail_to_pass"
    objections = [
        Attention(
            code="open_objection",
            text=f"“{one_line(proposal.title, 100)}” landed although {vote['agent_id']} voted "
            f"{vote['vote']}: {one_line(vote['reason_md'], 600)}",
        )
        for vote in latest_per_agent(db, "votes", proposal)
        if vote["vote"] in OBJECTING
    ]
    changed = acceptance_of(db, proposal, allowed, tests.changed).attention(tests.changed)
    return LandingVerdict(
        evidence=evidence,
        tests_before=tests.counts_before,
        attention=in_order([*changed, *tests.attention, *objections, *review.attention, *about_files]),
    )
