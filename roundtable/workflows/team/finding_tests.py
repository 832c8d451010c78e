"""Running the tests of a team's findings on a patch, in its author's workspace."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from roundtable.checks.findings import CheckedFinding, Finding, mended_tests
from roundtable.core.errors import SeatFailed, SetUpFailed
from roundtable.core.outages import outage_in
from roundtable.core.text import one_line
from roundtable.landing import rpc
from roundtable.workflows.review.test_steps import TestSteps
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.context import TaskContext
from roundtable.workflows.team.findings import STEP, VoteFindings, findings_of_task
from roundtable.workflows.team.outcomes import Submission
from roundtable.workflows.team.worktree import Change

# Shows a reviewer its broken tests, and returns the findings of its reply.
Mend = Callable[[Sequence[CheckedFinding]], list[Finding]]


@dataclass
class FindingTests:
    """Tests the findings on one revision. Several voters may use it at once."""

    context: TaskContext
    assignment: Assignment
    submitted: Submission
    change: Change

    @cached_property
    def are_run(self) -> bool:
        """Whether any test is run. If the policy asks for none, every finding stays unverified."""
        return rpc.policy(self.context.journal.call, self.context.spec.run_id).tests_required

    def check(self, step: str, seat: str, said: Sequence[Finding], mend: Mend) -> list[CheckedFinding]:
        """Return the findings that a seat gave in `step`, with what their tests show."""
        findings = [CheckedFinding.of(each, seat) for each in said if each.text.strip()]

        def run() -> VoteFindings:
            if self.are_run and any(each.test for each in findings):
                with self._tolerating_set_up():
                    self._run(self._steps(step), seat, findings, mend)
            return VoteFindings(
                proposal_id=self.submitted.proposal_id, revision=self.submitted.revision, findings=findings
            )

        return self.context.once(f"{step}/{STEP}", VoteFindings, run).findings if findings else []

    def still_failing(self, step: str) -> list[CheckedFinding]:
        """Return the findings confirmed on an earlier revision whose tests fail on this one."""
        with self.context.snapshot() as db:
            stored = findings_of_task(db, self.context.spec.run_id, self.assignment.id)
        earlier = {
            finding.test.content: finding
            for each in stored
            if each.proposal_id == self.submitted.proposal_id and each.revision < self.submitted.revision
            for finding in each.findings
            if finding.test and finding.status == "confirmed"
        }
        findings = [each.model_copy(update={"check": None}) for each in earlier.values()]
        if findings and self.are_run:
            with self._tolerating_set_up(), self._workspace_lock:
                self._steps(step).run_again(findings)
        return [each for each in findings if each.status == "confirmed"]

    def _run(self, tests: TestSteps, seat: str, findings: list[CheckedFinding], mend: Mend) -> None:
        with self._workspace_lock:
            tests.run(findings)
        broken = tests.to_mend(findings)
        try:
            reply = mend(broken) if broken else []
        except SeatFailed as failure:
            reply, why = [], one_line(failure.reasons, 600)
            self.context.journal.note(f"{seat} did not mend its tests: {why}", "warning")
        with self._workspace_lock:
            tests.run_mended(broken, mended_tests(broken, reply))
            tests.run_on_base(findings)

    def _steps(self, step: str) -> TestSteps:
        spec, base, head = self.context.spec, self.change.base, self.change.commit
        setup, _ = spec.test_setup.for_change(spec.workspace, base, head)
        workspace = spec.seats[self.assignment.owner].workspace
        return TestSteps(
            self.context.journal, setup, workspace, base, head, prefix=f"{step}/", is_by_a_seat=True
        )

    @property
    def _workspace_lock(self) -> contextlib.AbstractContextManager[bool]:
        return self.context.seat_locks[self.assignment.owner]

    @contextlib.contextmanager
    def _tolerating_set_up(self) -> Iterator[None]:
        """Leave the findings unverified if set-up fails. The gate sends such a patch back."""
        try:
            yield
        except SetUpFailed as failure:
            if outage_in(failure):
                raise
            self.context.journal.note(f"no finding's test was run: {one_line(str(failure), 600)}", "warning")
