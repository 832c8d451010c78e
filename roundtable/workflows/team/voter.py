"""Asking one seat for its vote on a change, in several calls if the change is too long for one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from roundtable.agents.question import Answer
from roundtable.agents.structured import parse_reply
from roundtable.checks.attention import Attention
from roundtable.checks.findings import CheckedFinding, Finding, FindingsReply
from roundtable.core.errors import SeatFailed
from roundtable.core.text import clip
from roundtable.journal.journal import keyed_step
from roundtable.landing.replies import Vote
from roundtable.patches.review import diff_for_review
from roundtable.workflows.team.context import PromptSpec, RepoContext, TaskContext
from roundtable.workflows.team.finding_tests import FindingTests
from roundtable.workflows.team.findings import CheckedBallot, weigh
from roundtable.workflows.team.replies import Ballot
from roundtable.workflows.team.spec import Seat
from roundtable.workflows.team.worktree import Change

MAX_REASON_CHARS, MIN_PART_CHARS = 8000, 4000
_MILDEST_FIRST: tuple[Vote, ...] = ("approve", "approve_with_notes", "abstain", "revise", "reject", "veto")


@dataclass
class Voting:
    """Shows one change to the seats that vote on it."""

    context: TaskContext
    change: Change
    repo: RepoContext
    values: Mapping[str, Any]  # for the prompt
    tests: FindingTests
    # By seat, for those that have voted: the `not_reviewed` items for what it was not shown.
    unshown: dict[str, list[Attention]] = field(default_factory=dict)

    @property
    def not_reviewed(self) -> list[Attention]:
        """The items for the files that were not shown even to the voter who saw most."""
        return min(self.unshown.values(), key=lambda items: sum(len(it.paths) for it in items), default=[])

    def ask(
        self, step: str, seat: Seat, others: Mapping[str, Ballot], *, is_needed: bool = True
    ) -> CheckedBallot:
        """Return a seat's vote on the whole change. With the votes of `others`, it is a turn in a debate.

        Raises `SeatFailed` if the seat gives no vote on some part, unless it has objected to an earlier one.
        """
        git = self.context.spec.workspace.objects
        room = max(min(turn.context_chars for turn in seat.templates), MIN_PART_CHARS)
        diff = diff_for_review(git, self.change.base, self.change.commit, room)
        ballots: list[CheckedBallot] = []
        for number, part in enumerate(diff.parts, start=1):
            # A part's text is in its step's name, since another `context_chars` cuts the change elsewhere.
            name = keyed_step(f"{step}/part-{number}", part) if diff.parts[1:] else step
            values = {**self.values, "others": others, "diff": diff, "part": number}
            prompt_spec = PromptSpec("debate.md" if others else "review.md", self.repo, values, Ballot)
            try:
                ballot = self.context.ask(name, seat, prompt_spec, ballot_in, is_needed=is_needed)
            except SeatFailed:
                if not any(ballot.objects for ballot in ballots):
                    raise
                break
            findings = self.tests.check(
                name, seat.id, ballot.findings, partial(self._mend, name, seat, values)
            )
            ballots.append(weigh(ballot, findings, is_of_security=seat.role == "security"))
        self.unshown[seat.id] = diff.attention
        return _joined(ballots)

    def _mend(
        self, step: str, seat: Seat, values: Mapping[str, Any], broken: Sequence[CheckedFinding]
    ) -> list[Finding]:
        prompt_spec = PromptSpec("mend.md", self.repo, {**values, "broken": broken}, FindingsReply)
        return self.context.ask(f"{step}/mend", seat, prompt_spec, _findings_in, is_needed=False)


def ballot_in(answer: Answer) -> Ballot:
    return parse_reply(answer.text, Ballot)


def _findings_in(answer: Answer) -> list[Finding]:
    return parse_reply(answer.text, FindingsReply).findings


def _joined(ballots: list[CheckedBallot]) -> CheckedBallot:
    """Return one ballot for all the parts of a change: the harshest vote, with the reasons for that vote."""
    vote = max((ballot.vote for ballot in ballots), key=_MILDEST_FIRST.index)
    reasons = dict.fromkeys(each.reason_md for each in ballots if each.vote == vote or each.objects)
    return CheckedBallot(
        vote=vote,
        reason_md=clip("\n\n".join(reasons), MAX_REASON_CHARS),
        test_changes=[each for ballot in ballots for each in ballot.test_changes],
        confirmed=[each for ballot in ballots for each in ballot.confirmed],
    )
