"""The vote on one revision: who is asked, and how a split is settled."""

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
from roundtable.table.memory import Decide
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
    def __init__(
        self, clerk: TaskContext, assignment: Assignment, step: str, submitted: Submission, change: Change
    ) -> None:
        self._clerk, self._assignment, self._step = clerk, assignment, step
        self._submitted, self._change, self._seats = submitted, change, clerk.spec.seats
        self._tests = ""  # as the tester is told of them
        self._silent: list[str] = []  # why each seat that failed did

    def hold(self) -> StepOutcome:
        spec, policy = self._clerk.spec, rpc.policy(self._clerk.journal.call)
        if spec.seated("tester") and policy.tests_required:
            finding = self._clerk.once(f"{self._step}/tests", StepOutcome, self._test)
            self._tests = finding.text
            if finding.fault:
                return finding
        needed = policy.approvals_required
        first, reserve = self._reviewers(needed)
        ballots = self._poll([*first, *spec.seated("tester"), *spec.seated("security")])
        while reserve and not _objections(ballots) and self._approvals(ballots) < needed:
            ballots |= self._poll([reserve.pop(0)])
        if not self._is_vetoed(ballots) and _objections(ballots) and self._approvals(ballots):
            ballots, is_carried = self._debate(ballots)
        else:
            is_carried = not _objections(ballots)
        if is_carried and not self._is_vetoed(ballots) and self._approvals(ballots) >= needed:
            approving = [seat for seat, ballot in ballots.items() if ballot.approves]
            return StepOutcome(text=f"approved by {listing(approving)}" if approving else "no vote is needed")
        if objections := _objections(ballots):
            return StepOutcome(fault="review", text=objections)
        lack = f"it has {self._approvals(ballots)} of the {needed} approvals that it needs"
        raise Refused(
            ". ".join([lack, *(self._silent or ["The other reviewers abstained"])]), code="too_few_approvals"
        )

    def _test(self) -> StepOutcome:
        try:
            run = self._clerk.test(self._submitted.proposal_id)
        except Refused as refusal:
            if finding := failed_set_up(refusal):
                return finding
            raise
        return failing(run) or StepOutcome(text=run["counts"])

    def _reviewers(self, needed: int) -> tuple[list[Seat], list[Seat]]:
        """Those of other vendors than the author's, topped up to the number needed; and the rest."""
        author, every = self._seats[self._assignment.owner], self._clerk.spec.seated("reviewer")
        ranked = sorted(every, key=lambda seat: seat.vendor == author.vendor)
        strangers = sum(seat.vendor != author.vendor for seat in every)
        count = max(strangers, needed) if strangers else len(every)
        return ranked[:count], ranked[count:]

    def _poll(self, seats: list[Seat]) -> Ballots:
        """All at once, so that none sees another's vote."""
        with ThreadPoolExecutor(len(seats) or 1) as pool:
            ballots = list(pool.map(partial(self._ask, "review.md", heard={}), seats))
        cast = {seat.id: ballot for seat, ballot in zip(seats, ballots, strict=True) if ballot}
        for seat in (each for each in seats if each.role == "security" and each.id not in cast):
            raise Refused(
                f"it cannot land without a word from {seat.id}. {'. '.join(self._silent)}", code="seat_failed"
            )
        return cast

    def _debate(self, ballots: Ballots) -> tuple[Ballots, bool]:
        """Each voter answers the others, the objectors first, and votes again. The chair breaks a tie."""
        self._clerk.journal.note(f"the vote on {self._submitted.proposal_id} is split, so it is debated")
        ballots = dict(ballots)
        voters = [each for each in ballots if self._seats[each].role != "security"]
        for voter in sorted(voters, key=lambda each: ballots[each].approves):
            ballots[voter] = self._ask("debate.md", self._seats[voter], ballots) or ballots[voter]
        ayes, noes = self._approvals(ballots), sum(ballot.objects for ballot in ballots.values())
        decided_by, is_carried = "the vote", ayes > noes
        if ayes == noes and not self._is_vetoed(ballots):
            for chair in self._clerk.spec.seated("chair")[:1]:
                if casting := self._ask("debate.md", chair, ballots):
                    ballots[chair.id], decided_by, is_carried = casting, chair.id, casting.approves
        is_carried &= not self._is_vetoed(ballots)
        decision = Decide(
            decision=f"{'Approved' if is_carried else 'Sent back'} after a split vote",
            rationale_md=_minutes(ballots),
            decided_by=decided_by,
            proposal_id=self._submitted.proposal_id,
            task_id=self._assignment.id,
        )
        self._record("decision", decision)
        return ballots, is_carried

    def _ask(self, template: str, seat: Seat, heard: Ballots) -> Ballot | None:
        step = f"{self._step}/{'debate/' if heard else ''}{seat.id}"
        brief = PromptSpec(
            template, self._sight, self._subject | {"heard": heard, "tests": self._tests}, Ballot
        )
        try:
            ballot = self._clerk.ask(step, seat, brief, lambda answer: parse_reply(answer.text, Ballot))
        except SeatFailed as failure:
            self._silent.append(f"{seat.id} gave no vote: {one_line(failure.reasons, 600)}")
            self._clerk.journal.note(self._silent[-1], "warning")
            return None
        ballot.reason_md = clip(ballot.reason_md, MAX_REASON_CHARS)
        self._record(step, self._as_a_command(seat, ballot))
        return ballot

    def _as_a_command(self, seat: Seat, ballot: Ballot) -> Command:
        about = self._submitted.model_dump(include={"proposal_id", "revision"})
        about |= {"agent_id": seat.id, "session_id": None}
        if seat.role != "security":
            return CastVote(**about, **dict(ballot), confidence=None)
        verdict = {"verdict": "rejected" if ballot.objects else "approved" if ballot.approves else None}
        return ReviewSecurity(**about | verdict, summary_md=ballot.reason_md, findings=[])

    def _record(self, name: str, command: Command) -> None:
        """A seat may have closed the proposal with its own tools, which the landing then finds."""
        with self._clerk.snapshot() as db:
            proposal = find_proposal(db, self._submitted.proposal_id)
        if proposal.status in OPEN and proposal.revision == self._submitted.revision:
            self._clerk.journal.write(command, fingerprint(self._clerk.spec.run_id, self._step, name))

    def _approvals(self, ballots: Ballots) -> int:
        return sum(ballots[each].approves for each in ballots if self._seats[each].role != "security")

    def _is_vetoed(self, ballots: Ballots) -> bool:
        """No majority outweighs a veto, or the security seat."""
        return any(
            ballot.vote == "veto" or (ballot.objects and self._seats[seat].role == "security")
            for seat, ballot in ballots.items()
        )

    @cached_property
    def _subject(self) -> dict[str, object]:
        with self._clerk.snapshot() as db:
            proposal = find_proposal(db, self._submitted.proposal_id)
            patch = patch_of(db, proposal.id, self._submitted.revision)
        task, resources = self._assignment.task, self._assignment.resources
        return {"task": task, "resources": resources, "proposal": proposal, "patch": patch}

    @cached_property
    def _sight(self) -> RepoContext:
        with self._clerk.snapshot() as db:
            paths = find_proposal(db, self._submitted.proposal_id).paths
        task = self._assignment.task
        return RepoContext(
            self._clerk.spec.workspace, self._change.commit, f"{task['title']}\n{task['body_md']}", paths
        )


def _objections(ballots: Ballots) -> str:
    return _minutes({seat: ballot for seat, ballot in ballots.items() if ballot.objects})


def _minutes(ballots: Ballots) -> str:
    return "\n\n".join(f"{seat} votes {each.vote}: {each.reason_md}" for seat, each in ballots.items())
