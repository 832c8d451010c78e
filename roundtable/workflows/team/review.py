"""The review of one revision of a patch: who votes, and how a split vote is settled."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

from roundtable.checks.acceptance import JudgedTestChange
from roundtable.checks.attention import Attention
from roundtable.checks.file_attention import file_attention
from roundtable.checks.findings import MAX_TESTS, in_order, merge_duplicates
from roundtable.checks.verdict import TestVerdict
from roundtable.core.errors import Refused, SeatFailed
from roundtable.core.text import listing, one_line
from roundtable.journal.journal import fingerprint
from roundtable.landing import rpc
from roundtable.landing.records import OPEN, find_proposal, open_objections
from roundtable.landing.review_commands import CastVote, RecordTeamReview, ReviewSecurity
from roundtable.landing.verdicts import TeamReview, team_review_of
from roundtable.store.writer import Command
from roundtable.table.memory import RecordDecision
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.context import RepoContext, TaskContext
from roundtable.workflows.team.finding_tests import FindingTests
from roundtable.workflows.team.findings import CheckedBallot
from roundtable.workflows.team.outcomes import StepOutcome, Submission, unaccepted
from roundtable.workflows.team.prompts import PROMPTS
from roundtable.workflows.team.replies import Ballot
from roundtable.workflows.team.spec import Seat
from roundtable.workflows.team.voter import Voting
from roundtable.workflows.team.worktree import Change

Ballots = dict[str, CheckedBallot]  # by seat


class Review:
    """Collects the team's votes on one revision, and records them on its proposal."""

    def __init__(
        self,
        context: TaskContext,
        assignment: Assignment,
        step: str,
        votes_step: str,
        submitted: Submission,
        change: Change,
        tests: TestVerdict | None,
    ) -> None:
        """`tests` are the results that the voters are shown, or None if no test has been run.

        `votes_step` names the calls for the votes. It is an earlier `step` if that reviewed the same patch.
        """
        self._votes_step = votes_step
        self._context, self._assignment, self._step = context, assignment, step
        self._submitted, self._change, self._seats = submitted, change, context.spec.seats
        self._tests = tests or TestVerdict(counts="")
        self._acceptance = assignment.acceptance(context.spec.test_setup.tooling)
        self._failures: dict[str, str] = {}  # by seat: why it gave no vote
        self._finding_tests = FindingTests(context, assignment, submitted, change)
        self._still_failing = self._finding_tests.still_failing(step)
        self._voting = self._new_voting()

    def run(self, about_author: Sequence[Attention]) -> StepOutcome:
        """Hold the review, and return an outcome that has a `fault` if the patch goes back to its author.

        Raises `Refused` if too few seats could vote.
        """
        needed = rpc.policy(self._context.journal.call, self._context.spec.run_id).approvals_required
        ballots, is_approved = self._vote(needed)
        judged = [
            decision
            for seat, ballot in ballots.items()
            if self._seats[seat].role != "security"
            for decision in ballot.test_changes
        ]
        if is_approved and not self._is_blocked(ballots) and self._approvals(ballots) >= needed:
            self._record_for_the_gate(judged, about_author)
            approving = [seat for seat, ballot in ballots.items() if ballot.approves]
            approved = StepOutcome(
                text=f"approved by {listing(approving)}" if approving else "no vote is needed"
            )
            return unaccepted(replace(self._acceptance, judged=judged), self._tests) or approved
        if objections := _objections(ballots):
            title = one_line(self._assignment.task["title"], 100)
            attention = [
                Attention(
                    code="open_objection", text=f"On “{title}”, {one_line(_as_text({seat: ballot}), 600)}"
                )
                for seat, ballot in ballots.items()
                if ballot.objects
            ]
            attention += replace(self._acceptance, judged=judged).attention(self._tests.changed)
            return StepOutcome(fault="review", text=objections + _failing_tests(ballots), attention=attention)
        lack = f"it has {self._approvals(ballots)} of the {needed} approvals that it needs"
        raise Refused(
            ". ".join([lack, *(self._failures.values() or ["The other reviewers abstained"])]),
            code="too_few_approvals",
        )

    def _vote(self, needed: int) -> tuple[Ballots, bool]:
        """Return the votes, and whether they are in favour. A split vote is debated."""
        spec = self._context.spec
        first, reserve = spec.reviewers_for(self._assignment.owner, needed)
        voters = [*first, *spec.seats_for("tester")]
        if not (voters or self._acceptance.needs_no_judge(self._tests.changed)):
            voters = spec.seats_for("chair")[:1]
        ballots = self._poll([*voters, *spec.seats_for("security")])

        def lacks(approvals: int) -> bool:
            return not _objections(ballots) and self._approvals(ballots) < approvals

        for seat in reserve:
            if lacks(needed):
                ballots |= self._poll([seat])
        # If no other seat could stand in for those that failed, an outage is now worth a pause.
        if lacks(max(needed, 1)):
            ballots |= self._poll([seat for seat in voters if seat.id not in ballots], is_needed=True)
        for seat in reserve:
            if lacks(needed) and seat.id not in ballots:
                ballots |= self._poll([seat], is_needed=True)
        if not self._is_blocked(ballots) and _objections(ballots) and self._approvals(ballots):
            return self._debate(ballots)
        return ballots, not _objections(ballots)

    def _record_for_the_gate(self, judged: list[JudgedTestChange], about_author: Sequence[Attention]) -> None:
        """Record what the gate needs: the decisions on changed tests, and what needs a look."""
        with self._context.snapshot() as db:
            earlier = team_review_of(db, self._submitted.proposal_id, self._submitted.revision)
        attention = [*about_author, *self._about_files, *self._voting.not_reviewed]
        attention += [each for each in (*self._tests.attention, *earlier.attention) if each.code == "flaky"]
        attention += [
            Attention(
                code="open_objection",
                text=f"The test of a finding by {listing(each.agents)} still fails. "
                f"{one_line(each.place, 200)}: {one_line(each.text, 600)}",
            )
            for each in self._still_failing
        ]
        if self._failures and not self._voting.unshown:
            attention.append(
                Attention(code="not_reviewed", text=f"No seat voted. {min(self._failures.values())}")
            )
        review = TeamReview(
            planned=self._assignment.test_changes,
            shown=[test.test for test in self._tests.changed],
            judged=judged,
            evidence=earlier.evidence if earlier.evidence == "fail_to_pass" else self._tests.evidence,
            attention=attention,
        )
        about = self._submitted.model_dump(include={"proposal_id", "revision"})
        self._record("findings", RecordTeamReview(**about, review=review))

    def _poll(self, seats: list[Seat], *, is_needed: bool = False) -> Ballots:
        """Ask these seats at the same time, so that none sees another's vote."""
        with ThreadPoolExecutor(len(seats) or 1) as pool:
            ballots = list(
                pool.map(lambda seat: self._ask(seat, {}, is_needed or seat.role == "security"), seats)
            )
        cast = {seat.id: ballot for seat, ballot in zip(seats, ballots, strict=True) if ballot}
        for seat in (each for each in seats if each.role == "security" and each.id not in cast):
            raise Refused(
                f"it cannot land without a word from {seat.id}. {'. '.join(self._failures.values())}",
                code="seat_failed",
            )
        return cast

    def _debate(self, ballots: Ballots) -> tuple[Ballots, bool]:
        """Settle a split vote, and return the new ballots and whether the patch is approved.

        Each voter answers the others, the objectors first, and votes again. The chair breaks a tie.
        """
        self._context.journal.note(f"the vote on {self._submitted.proposal_id} is split, so it is debated")
        ballots = dict(ballots)
        voters = [each for each in ballots if self._seats[each].role != "security"]
        for voter in sorted(voters, key=lambda each: ballots[each].approves):
            ballots[voter] = self._ask(self._seats[voter], ballots) or ballots[voter]
        votes_for, votes_against = (
            self._approvals(ballots),
            sum(ballot.objects for ballot in ballots.values()),
        )
        decided_by, is_approved = "the vote", votes_for > votes_against
        if votes_for == votes_against and not self._is_blocked(ballots):
            for chair in self._context.spec.seats_for("chair")[:1]:
                if deciding := self._ask(chair, ballots):
                    ballots[chair.id], decided_by, is_approved = deciding, chair.id, deciding.approves
        is_approved &= not self._is_blocked(ballots)
        decision = RecordDecision(
            decision=f"{'Approved' if is_approved else 'Sent back'} after a split vote",
            rationale_md=_as_text(ballots),
            decided_by=decided_by,
            proposal_id=self._submitted.proposal_id,
            task_id=self._assignment.id,
        )
        self._record("decision", decision)
        return ballots, is_approved

    def _ask(self, seat: Seat, others: Ballots, is_needed: bool = True) -> CheckedBallot | None:
        """Get and record a seat's vote, or return None if the seat fails. It is shown the `others`."""
        step = f"{self._votes_step}/{'debate/' if others else ''}{seat.id}"
        try:
            ballot = self._voting.ask(step, seat, others, is_needed=is_needed)
        except SeatFailed as failure:
            self._failures[seat.id] = f"{seat.id} gave no vote: {one_line(failure.reasons, 600)}"
            self._context.journal.note(self._failures[seat.id], "warning")
            return None
        self._failures.pop(seat.id, None)
        self._record(step, self._command_for(seat, ballot))
        return ballot

    def _command_for(self, seat: Seat, ballot: Ballot) -> Command:
        about = self._submitted.model_dump(include={"proposal_id", "revision"})
        about |= {"agent_id": seat.id, "session_id": None}
        if seat.role != "security":
            return CastVote(**about, vote=ballot.vote, reason_md=ballot.reason_md, confidence=None)
        verdict = {"verdict": "rejected" if ballot.objects else "approved" if ballot.approves else None}
        return ReviewSecurity(**about | verdict, summary_md=ballot.reason_md, findings=[])

    def _record(self, name: str, command: Command) -> None:
        """Write a vote or a decision, unless a seat has closed or revised the proposal with its own tools."""
        with self._context.snapshot() as db:
            proposal = find_proposal(db, self._submitted.proposal_id)
        if proposal.status in OPEN and proposal.revision == self._submitted.revision:
            self._context.journal.write(command, fingerprint(self._context.spec.run_id, self._step, name))

    def _approvals(self, ballots: Ballots) -> int:
        return sum(ballots[each].approves for each in ballots if self._seats[each].role != "security")

    def _is_blocked(self, ballots: Ballots) -> bool:
        """Return whether there is a veto, a confirmed finding, or an objection from the security seat.

        No majority outweighs those.
        """
        return any(
            ballot.vote == "veto"
            or ballot.confirmed
            or (ballot.objects and self._seats[seat].role == "security")
            for seat, ballot in ballots.items()
        )

    @cached_property
    def _about_files(self) -> list[Attention]:
        git, change = self._context.spec.workspace.objects, self._change
        return file_attention(git, change.base, change.commit, planned=self._assignment.planned_text)

    def _new_voting(self) -> Voting:
        task, submitted = self._assignment.task, self._submitted
        with self._context.snapshot() as db:
            proposal = find_proposal(db, submitted.proposal_id)
            objections = open_objections(db, proposal.id, submitted.revision)
        query = f"{task['title']}\n{task['body_md']}"
        repo = RepoContext(self._context.spec.workspace, self._change.commit, query, proposal.paths)
        values = {
            "task": task,
            "resources": self._assignment.resources,
            "planned": self._assignment.test_changes,
            "proposal": proposal,
            "tests": self._tests,
            "remarks": [*self._tests.attention, *self._about_files],
            "asks_about_tests": not self._acceptance.needs_no_judge(self._tests.changed),
            "objections": objections,
            "still_failing": self._still_failing,
            "max_tests": MAX_TESTS if self._finding_tests.are_run else 0,
            "folder": self._context.spec.workspace.source.subfolder,
        }
        return Voting(self._context, self._change, repo, values, self._finding_tests)


def _objections(ballots: Ballots) -> str:
    return _as_text({seat: ballot for seat, ballot in ballots.items() if ballot.objects})


def _failing_tests(ballots: Ballots) -> str:
    """Return the tests of the confirmed findings as the author is shown them, or "" if there are none."""
    confirmed = in_order(merge_duplicates(each for ballot in ballots.values() for each in ballot.confirmed))
    return "\n\n" + PROMPTS.text("confirmed.md", confirmed=confirmed).strip() if confirmed else ""


def _as_text(ballots: Ballots) -> str:
    return "\n\n".join(f"{seat} votes {each.vote}: {each.reason_md}" for seat, each in ballots.items())
