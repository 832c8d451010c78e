"""The findings in a team's votes: how they are stored, and what they make of a vote."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from roundtable.checks.findings import CheckedFinding, counts_of, in_order, merge_duplicates
from roundtable.core.text import one_line
from roundtable.journal.journal import StepResult
from roundtable.landing.replies import Vote
from roundtable.workflows.team.replies import Ballot

STEP = "findings"  # it is stored under the step of the vote


class VoteFindings(StepResult):
    """The findings of one vote, once their tests have been run."""

    proposal_id: str
    revision: int
    findings: list[CheckedFinding]

    @property
    def headline(self) -> str:
        return counts_of(self.findings)


class CheckedBallot(Ballot):
    """A vote as it counts after the tests of its findings."""

    confirmed: list[CheckedFinding] = []


def weigh(ballot: Ballot, findings: Sequence[CheckedFinding], *, is_of_security: bool) -> CheckedBallot:
    """Return the vote that counts. Its reason says so if that is not the vote that the seat gave."""
    confirmed = [each for each in findings if each.status == "confirmed"]
    is_refuted = bool(findings) and all(each.status == "refuted" for each in findings)
    vote: Vote = ballot.vote
    reasons = [ballot.reason_md]
    if confirmed and not ballot.objects:
        vote = "revise"
        reasons.insert(0, f"It voted {ballot.vote}, but a test confirms its finding.")
    elif is_refuted and ballot.vote in ("revise", "reject") and not is_of_security:
        vote = "approve_with_notes"
        reasons.insert(0, f"It voted {ballot.vote}, but its own tests pass.")
    reasons += [f"- {in_a_line(each)}" for each in in_order(findings)]
    reason = "\n".join(filter(None, reasons))
    return CheckedBallot(vote=vote, reason_md=reason, test_changes=ballot.test_changes, confirmed=confirmed)


def in_a_line(finding: CheckedFinding) -> str:
    return f"{one_line(finding.place, 200)}, {finding.status}: {one_line(finding.text, 600)}"


def findings_of_task(db: sqlite3.Connection, run_id: str, task_id: str) -> list[VoteFindings]:
    """Return the findings on each revision of a task's patch that has any, oldest first."""
    query = """SELECT result FROM steps WHERE run_id = ? AND name > ? AND name < ? AND name GLOB ?
               AND status = 'done' AND seat IS NULL ORDER BY rowid"""
    found: dict[tuple[str, int], list[CheckedFinding]] = defaultdict(list)
    # The task's id is followed by "." or "/" in a step's name, and "0" is the character after those.
    for row in db.execute(query, (run_id, f"{task_id}.", f"{task_id}0", f"*/{STEP}")):
        stored = VoteFindings.model_validate_json(row["result"])
        found[stored.proposal_id, stored.revision] += stored.findings
    return [
        VoteFindings(
            proposal_id=proposal, revision=revision, findings=in_order(merge_duplicates(in_order(of)))
        )
        for (proposal, revision), of in found.items()
    ]
