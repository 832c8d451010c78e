"""Turning a task's patch into a proposal, and taking that through the gates and the merge queue."""

from typing import Any

from roundtable.core.errors import BadPatch, Refused
from roundtable.core.outages import outage_in
from roundtable.core.spelling import ignores_case
from roundtable.core.text import clip, listing
from roundtable.journal.budget import seconds_left
from roundtable.journal.journal import fingerprint
from roundtable.landing import rpc
from roundtable.landing.proposal_commands import ProposalMeta, RequestReview
from roundtable.landing.queue_commands import landing_under_way
from roundtable.landing.records import OPEN, find_proposal, last_test_run, row_by_id
from roundtable.landing.replies import GateFailureRecord, ProposalRecord
from roundtable.landing.review_commands import RequestApproval, ReviewSecurity
from roundtable.landing.verdicts import acceptance_of, team_review_of, verdict_of
from roundtable.store.events import last_event_id
from roundtable.store.rows import Record, select_rows
from roundtable.store.rpc import wait_for_events
from roundtable.table.claims import Claim
from roundtable.table.resources import Resource
from roundtable.workflows.team import assignments
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.commands import Advance, ExtendClaims
from roundtable.workflows.team.context import TaskContext
from roundtable.workflows.team.network import wait_for_the_network
from roundtable.workflows.team.outcomes import (
    NO_CHANGE,
    NeedsHumanApproval,
    StepOutcome,
    Submission,
    failed_set_up,
    failing,
    unaccepted,
)
from roundtable_supervisor.clock import settled_time

MAX_SUMMARY_CHARS = 4000
MAX_LANDINGS = 3
_AUTHOR_MUST_FIX = ("forbidden_path", "merge_conflict", "secret_added")
_CLAIM_IS_MISSING = ("unclaimed_change", "claim_lost")
# These may come from someone outside the team. The gates count such an objection like a seat's.
_OBJECTIONS = ("vetoed", "security_review_rejected")


class ProposalSubmitter:
    """Submits and lands the proposal of one task."""

    def __init__(self, context: TaskContext, assignment: Assignment) -> None:
        self._context, self._write, self._assignment = context, context.journal.write, assignment
        self._call = context.journal.call
        self.ids: dict[str, Any] = {
            **context.journal.ids,
            "task_id": assignment.id,
            "attempt": assignment.attempt,
        }

    def answers(self) -> list[Record]:
        """Return the answers that humans have given to questions about the task itself."""
        with self._context.snapshot() as db:
            asked = select_rows(db, "approvals", {"task_id": self._assignment.id})
        return [dict(each) for each in asked if each["decided_at"] and not each["proposal_id"]]

    def submit(
        self, step: str, patch: str, summary: str, earlier: Submission, answers: int, *, lacks_files: bool
    ) -> Submission:
        """Create or revise the proposal, and ask for its review.

        A patch that no review could pass goes back to its author at once. If there is no patch, a proposal
        that the seat made with its own tools is used. `answers` is how many human answers the author had
        read. With `lacks_files`, the author has yet to be told of files that git ignores.
        """
        unchanged = earlier.model_dump(include={"proposal_id", "revision"})
        if outcome := self._check_answers(answers):  # it has stopped to ask, perhaps in mid-edit
            return Submission(**unchanged, **dict(outcome))
        if lacks_files:
            return Submission(**unchanged, fault="left_out", text="It lacks files that you wrote.")
        with self._context.snapshot() as db:
            theirs = select_rows(db, "proposals", {"task_id": self._assignment.id})
        proposal = next((dict(each) for each in reversed(theirs) if each["status"] in OPEN), None)
        if patch:
            try:
                proposal = dict(self._propose(step, patch, summary, proposal))
            except BadPatch as error:
                return Submission(**unchanged, fault="conflict", text=f"The patch cannot be used: {error}")
        elif not proposal or (proposal["id"], proposal["revision"]) == (
            earlier.proposal_id,
            earlier.revision,
        ):
            return Submission(**unchanged, fault="tests", text=NO_CHANGE, may_be_done=self._has_any_landed())
        made = {"proposal_id": proposal["id"], "revision": proposal["revision"], "answers": answers}
        if outcome := _author_must_fix(rpc.validate(self._call, proposal["id"])["failures"]):
            return Submission(**made, **dict(outcome))
        self._write(RequestReview(proposal_id=proposal["id"], actor=self._assignment.owner))
        self._write(Advance(**self.ids, status="in_review"))
        return Submission(**made, text=f"{proposal['id']}, revision {proposal['revision']}")

    def land(self, submitted: Submission, tries: int = MAX_LANDINGS) -> StepOutcome:
        """Land an approved proposal. The outcome has a `fault` if the patch goes back to its author."""
        with self._context.snapshot() as db:
            job = landing_under_way(db, submitted.proposal_id)
        if not job and (outcome := self._pass_gates(submitted)):
            return outcome
        try:
            job = job or rpc.enqueue_landing(self._call, submitted.proposal_id, self._assignment.owner)
            self._context.wait_for(job)
        except Refused as refusal:
            if outage_in(refusal):
                raise
            author = self._context.spec.seats[self._assignment.owner]
            if tries > 1 and wait_for_the_network(self._context, author, refusal):
                return self.land(submitted, tries - 1)
            outcome = self._pass_gates(submitted) or failed_set_up(refusal)
            if outcome := outcome or self._refused_by_tests(submitted):
                return outcome
            if refusal.code in _CLAIM_IS_MISSING and tries > 1:  # it was lost in the queue, and is held again
                return self.land(submitted, tries - 1)
            raise
        return StepOutcome(text="landed")

    def _has_any_landed(self) -> bool:
        query = """SELECT 1 FROM transactions JOIN tasks ON tasks.id = task_id
                   WHERE tasks.run_id = ? AND transactions.status = 'applied'"""
        with self._context.snapshot() as db:
            return bool(db.execute(query, (self._context.spec.run_id,)).fetchone())

    def _propose(self, step: str, patch: str, summary: str, earlier: Record | None) -> ProposalRecord:
        task, author = self._assignment.task, self._assignment.holder(self._assignment.owner)
        summary, request_id = clip(summary.strip(), MAX_SUMMARY_CHARS), fingerprint(task["run_id"], step)
        if earlier and earlier["agent_id"] == self._assignment.owner:
            revision = rpc.ReviseRequest(
                proposal_id=earlier["id"], author=author, patch=patch, has_git_paths=True, addendum=summary
            )
            return rpc.revise(self._call, revision, request_id)
        details = {
            "affected_resources": [each.id for each in self._assignment.resources],
            "expected_tests": [],
            "rollback_notes": "",
        }
        meta = ProposalMeta(
            task_id=task["id"],
            author=author,
            title=task["title"],
            summary_md=summary,
            risk=task["risk"],
            details=details,
        )
        return rpc.propose(
            self._call, rpc.ProposeRequest(meta=meta, patch=patch, has_git_paths=True), request_id
        )

    def _pass_gates(self, submitted: Submission) -> StepOutcome | None:
        """Do what the team can to pass the gates: claim files, record the secret scan, and ask for approval.

        Return None if the landing can go ahead, or the outcome that sends the patch back to its author.
        """
        with self._context.snapshot() as db:
            proposal = row_by_id(db, "proposals", submitted.proposal_id, "proposal")
        if proposal["status"] == "rejected":
            return StepOutcome(fault="review", text=f"The proposal was rejected: {proposal['reason_md']}")
        if outcome := self._check_answers(submitted.answers):
            return outcome
        validation = rpc.validate(self._call, proposal["id"])
        failures = validation["failures"]
        if outcome := _author_must_fix(failures):
            return outcome
        if objections := [each["problem"] for each in failures if each["code"] in _OBJECTIONS]:
            return StepOutcome(fault="review", text="\n".join(objections))
        failed = {each["gate"] for each in failures}
        if "security_review" in failed:
            self._write(_scan_only_review(proposal["id"], proposal["revision"]))
        if "human_approval" in failed:
            return self._request_approval(dict(proposal), had_security_review="security_review" not in failed)
        return self._claim(validation["unclaimed_paths"]) if "claims" in failed else None

    def _check_answers(self, known: int) -> StepOutcome | None:
        """Return an outcome that sends the patch back if its author has not read every answer, or else None.

        An answer from a human may be a refusal, and the author has read only `known` of them. Raises
        `NeedsHumanApproval` while a question is open.
        """
        with self._context.snapshot() as db:
            asked = select_rows(db, "approvals", {"task_id": self._assignment.id})
        for unanswered in (each for each in asked if each["status"] == "requested"):
            raise NeedsHumanApproval(unanswered["id"], unanswered["subject"])
        if len(self.answers()) > known:
            return StepOutcome(fault="review", text="A human has answered a question about this task.")
        return None

    def _request_approval(self, proposal: Record, had_security_review: bool) -> StepOutcome:
        """Request a human's approval and raise `NeedsHumanApproval`, unless this revision has been denied.

        A denial with a reason returns an outcome that sends the patch back. One without raises `Refused`.
        """
        about = {"proposal_id": proposal["id"], "revision": proposal["revision"], "status": "denied"}
        with self._context.snapshot() as db:
            denials, paths = select_rows(db, "approvals", about), find_proposal(db, proposal["id"]).paths
        if denials and denials[-1]["note"]:
            return StepOutcome(fault="review", text=f"A human has denied it: {denials[-1]['note']}")
        if denials:
            raise Refused(f"a human has denied it ({denials[-1]['id']})", code="approval_denied")
        lack = (
            "" if had_security_review else " No security seat has read it; the scan for secrets found none."
        )
        request = RequestApproval(
            subject=proposal["title"],
            reason_md=f"It has passed review, and a high-risk path is among {listing(paths)}.{lack}",
            proposal_id=proposal["id"],
            task_id=None,
            requested_by=proposal["agent_id"],
        )
        raise NeedsHumanApproval(self._write(request)["id"], proposal["title"])

    def _claim(self, paths: list[str]) -> StepOutcome | None:
        """Claim more files, waiting for any that another seat holds, and return None.

        If an agent outside the team holds one, return an outcome that sends the patch back.
        """
        context, ours = self._context, self._assignment
        any_case = ignores_case(context.spec.root.path)
        files = [Resource("file", path, any_case=any_case) for path in paths]
        held: list[Claim] = []
        while held or not self._write(ExtendClaims(**self.ids, paths=paths, any_case=any_case)):
            with context.snapshot() as db:
                cursor = last_event_id(db)
                held = assignments.blocking_claims(db, settled_time(), ours, ours.owner, files)
            if outsiders := [claim for claim in held if not claim.is_held_by_seat]:
                self._write(ExtendClaims(**self.ids, paths=[]))
                return StepOutcome(fault="conflict", text=f"{outsiders[0]}. Leave that out of your change.")
            wait_for_events(context.journal.call, None, cursor, 0.5)
            context.journal.check()
            seconds_left(context.journal.run(), settled_time())
        return None

    def _refused_by_tests(self, submitted: Submission) -> StepOutcome | None:
        """Return the outcome for a patch whose tests failed at the gate, or were changed and not accepted."""
        allowed = self._context.spec.test_setup.tooling.allow_test_changes
        with self._context.snapshot() as db:
            proposal = find_proposal(db, submitted.proposal_id)
            if not (run := last_test_run(db, proposal)):
                return None
            tests = verdict_of(run)
            acceptance = acceptance_of(db, proposal, allowed, tests.changed)
            unseen = team_review_of(db, proposal.id, proposal.revision).unseen(tests.changed)
        outcome = failing(tests) or unaccepted(acceptance, tests)
        if outcome and not (acceptance.needs_no_judge(unseen) or acceptance.hopeless(tests.changed)):
            outcome.needs_review = True
        return outcome


def _author_must_fix(failures: list[GateFailureRecord]) -> StepOutcome | None:
    # The fix for a merge conflict names a tool, which an implementer in a team does not call itself.
    problems = [
        each["cause"] if each["code"] == "merge_conflict" else each["problem"]
        for each in failures
        if each["code"] in _AUTHOR_MUST_FIX
    ]
    return StepOutcome(fault="conflict", text="\n".join(problems[:20])) if problems else None


def _scan_only_review(proposal_id: str, revision: int) -> ReviewSecurity:
    return ReviewSecurity(
        proposal_id=proposal_id,
        revision=revision,
        agent_id=None,
        session_id=None,
        verdict=None,
        summary_md="The team has no security seat, so this is the scan for secrets alone.",
        findings=[],
    )
