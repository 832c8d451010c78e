"""The review of one revision of a patch: who votes, and how a split vote is settled."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

from roundtable.agents.structured import parse_reply
from roundtable.core.errors import Refused, SeatFailed
from roundtable.core.text import clip, listing, one_line
from roundtable.journal.journal import fingerprint
from roundtable.landing import rpc
from roundtable.landing.records import OPEN, find_proposal, patch_of
from roundtable.landing.review_commands import CastVote, ReviewSecurity
from roundtable.store.writer import Command
from roundtable.table.memory import RecordDecision
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.context import PromptSpec, RepoContext, TaskContext
from roundtable.workflows.team.outcomes import StepOutcome, Submission
from roundtable.workflows.team.replies import Ballot
from roundtable.workflows.team.spec import Seat
from roundtable.workflows.team.submitter import failed_set_up, failing
from roundtable.workflows.team.worktree import Change

MAX_REASON_CHARS = 8000
Ballots = dict[str, Ballot]  # by seat


class Review:
    """Collects the team's votes on one revision, and records them on its proposal."""

    def __init__(
        self, context: TaskContext, assignment: Assignment, step: str, submitted: Submission, change: Change
    ) -> None:
        self._context, self._assignment, self._step = context, assignment, step
        self._submitted, self._change, self._seats = submitted, change, context.spec.seats
        self._tests = ""  # the test results that the tester is shown
        self._failures: list[str] = []  # why each seat that gave no vote failed

    def run(self) -> StepOutcome:
        """Hold the review, and return an outcome that has a `fault` if the patch goes back to its author.

        Raises `Refused` if too few seats could vote.
        """
        spec = self._context.spec
        policy = rpc.policy(self._context.journal.call, spec.run_id)
        if spec.seats_for("tester") and policy.tests_required:
            outcome = self._context.once(f"{self._step}/tests", StepOutcome, self._test)
            self._tests = outcome.text
            if outcome.fault:
                return outcome
        needed = policy.approvals_required
        first, reserve = self._reviewers(needed)
        ballots = self._poll([*first, *spec.seats_for("tester"), *spec.seats_for("security")])
        while reserve and not _objections(ballots) and self._approvals(ballots) < needed:
            ballots |= self._poll([reserve.pop(0)])
        if not self._is_vetoed(ballots) and _objections(ballots) and self._approvals(ballots):
            ballots, is_approved = self._debate(ballots)
        else:
            is_approved = not _objections(ballots)
        if is_approved and not self._is_vetoed(ballots) and self._approvals(ballots) >= needed:
            approving = [seat for seat, ballot in ballots.items() if ballot.approves]
            return StepOutcome(text=f"approved by {listing(approving)}" if approving else "no vote is needed")
        if objections := _objections(ballots):
            return StepOutcome(fault="review", text=objections)
        lack = f"it has {self._approvals(ballots)} of the {needed} approvals that it needs"
        raise Refused(
            ". ".join([lack, *(self._failures or ["The other reviewers abstained"])]),
            code="too_few_approvals",
        )

    def _test(self) -> StepOutcome:
        try:
            run = self._context.test(self._submitted.proposal_id)
        except Refused as refusal:
            if outcome := failed_set_up(refusal):
                return outcome
            raise
        return failing(run) or StepOutcome(text=run["counts"])

    def _reviewers(self, needed: int) -> tuple[list[Seat], list[Seat]]:
        """Return the reviewers to ask first, and those to ask only if approvals are still lacking.

        Reviewers from another vendor than the author's go first, and others are added until there are
        `needed`. If none is from another vendor, all go first.
        """
        author, every = self._seats[self._assignment.owner], self._context.spec.seats_for("reviewer")
        ranked = sorted(every, key=lambda seat: seat.vendor == author.vendor)
        from_other_vendors = sum(seat.vendor != author.vendor for seat in every)
        count = max(from_other_vendors, needed) if from_other_vendors else len(every)
        return ranked[:count], ranked[count:]

    def _poll(self, seats: list[Seat]) -> Ballots:
        """Ask these seats at the same time, so that none sees another's vote."""
        with ThreadPoolExecutor(len(seats) or 1) as pool:
            ballots = list(pool.map(partial(self._ask, "review.md", others={}), seats))
        cast = {seat.id: ballot for seat, ballot in zip(seats, ballots, strict=True) if ballot}
        for seat in (each for each in seats if each.role == "security" and each.id not in cast):
            raise Refused(
                f"it cannot land without a word from {seat.id}. {'. '.join(self._failures)}",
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
            ballots[voter] = self._ask("debate.md", self._seats[voter], ballots) or ballots[voter]
        votes_for, votes_against = (
            self._approvals(ballots),
            sum(ballot.objects for ballot in ballots.values()),
        )
        decided_by, is_approved = "the vote", votes_for > votes_against
        if votes_for == votes_against and not self._is_vetoed(ballots):
            for chair in self._context.spec.seats_for("chair")[:1]:
                if deciding := self._ask("debate.md", chair, ballots):
                    ballots[chair.id], decided_by, is_approved = deciding, chair.id, deciding.approves
        is_approved &= not self._is_vetoed(ballots)
        decision = RecordDecision(
            decision=f"{'Approved' if is_approved else 'Sent back'} after a split vote",
            rationale_md=_as_text(ballots),
            decided_by=decided_by,
            proposal_id=self._submitted.proposal_id,
            task_id=self._assignment.id,
        )
        self._record("decision", decision)
        return ballots, is_approved

    def _ask(self, template: str, seat: Seat, others: Ballots) -> Ballot | None:
        """Get and record a seat's vote, or return None if the seat fails. It is shown the `others`."""
        step = f"{self._step}/{'debate/' if others else ''}{seat.id}"
        prompt_spec = PromptSpec(
            template, self._repo, self._patch_values | {"others": others, "tests": self._tests}, Ballot
        )
        try:
            ballot = self._context.ask(
                step, seat, prompt_spec, lambda answer: parse_reply(answer.text, Ballot)
            )
        except SeatFailed as failure:
            self._failures.append(f"{seat.id} gave no vote: {one_line(failure.reasons, 600)}")
            self._context.journal.note(self._failures[-1], "warning")
            return None
        ballot.reason_md = clip(ballot.reason_md, MAX_REASON_CHARS)
        self._record(step, self._command_for(seat, ballot))
        return ballot

    def _command_for(self, seat: Seat, ballot: Ballot) -> Command:
        about = self._submitted.model_dump(include={"proposal_id", "revision"})
        about |= {"agent_id": seat.id, "session_id": None}
        if seat.role != "security":
            return CastVote(**about, **dict(ballot), confidence=None)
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

    def _is_vetoed(self, ballots: Ballots) -> bool:
        """Return whether there is a veto or an objection from the security seat.

        No majority outweighs those.
        """
        return any(
            ballot.vote == "veto" or (ballot.objects and self._seats[seat].role == "security")
            for seat, ballot in ballots.items()
        )

    @cached_property
    def _patch_values(self) -> dict[str, object]:
        with self._context.snapshot() as db:
            proposal = find_proposal(db, self._submitted.proposal_id)
            patch = patch_of(db, proposal.id, self._submitted.revision)
        task, resources = self._assignment.task, self._assignment.resources
        return {"task": task, "resources": resources, "proposal": proposal, "patch": patch}

    @cached_property
    def _repo(self) -> RepoContext:
        with self._context.snapshot() as db:
            paths = find_proposal(db, self._submitted.proposal_id).paths
        task = self._assignment.task
        return RepoContext(
            self._context.spec.workspace, self._change.commit, f"{task['title']}\n{task['body_md']}", paths
        )


def _objections(ballots: Ballots) -> str:
    return _as_text({seat: ballot for seat, ballot in ballots.items() if ballot.objects})


def _as_text(ballots: Ballots) -> str:
    return "\n\n".join(f"{seat} votes {each.vote}: {each.reason_md}" for seat, each in ballots.items())
