"""One task of a team, from its implementer's first turn to its landing."""

import contextlib
from collections.abc import Callable
from functools import cache, partial
from itertools import count

from roundtable.agents.replies import has_question_mark
from roundtable.checks.attention import Attention
from roundtable.checks.verdict import TestVerdict
from roundtable.core.errors import Halted, Interrupted, Refused, RoundtableError, StoreError
from roundtable.core.outages import outage_in
from roundtable.core.text import one_line, plural
from roundtable.landing.patch_files import PatchFiles
from roundtable.landing.proposal_commands import Reject
from roundtable.landing.records import find_proposal
from roundtable.landing.repository import commits_of
from roundtable.workflows.team.acceptance import TaskAcceptance
from roundtable.workflows.team.additions import additions_of
from roundtable.workflows.team.already_done import confirm_already_done
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.author import TaskAuthor
from roundtable.workflows.team.commands import Advance, ReleaseTask
from roundtable.workflows.team.context import TaskContext
from roundtable.workflows.team.machine import require_disks_and_branch
from roundtable.workflows.team.network import retry_for_the_network
from roundtable.workflows.team.outcomes import NeedsHumanApproval, StepOutcome, Submission
from roundtable.workflows.team.review import Review
from roundtable.workflows.team.review_tests import tests_before_review
from roundtable.workflows.team.step_names import attempt_name
from roundtable.workflows.team.submitter import ProposalSubmitter
from roundtable.workflows.team.takeover import take_over
from roundtable.workflows.team.worktree import Change, RoundBase

ALLOWED_NOW = StepOutcome(
    fault="tests",
    text="The user has now allowed its changes to tests. Keep them, and edit only what is unfinished.",
)


def run_task(assignment: Assignment, context: TaskContext) -> None:
    TaskRunner(context, assignment).run()


class TaskRunner:
    """Takes one task through rounds of implementing, reviewing and landing, until it lands or is given up.

    Run again after a crash, it replays the steps that it has finished.
    """

    def __init__(self, context: TaskContext, assignment: Assignment) -> None:
        self._assignment, self._name = assignment, attempt_name(assignment.id, assignment.attempt)
        self._submitter = ProposalSubmitter(context, assignment)
        self._acceptance = TaskAcceptance(context, assignment)
        self._author = TaskAuthor(context, assignment, self._acceptance, self._submitter)
        self._notes = self._author.notes
        self._outcome = StepOutcome()  # why the patch last went back to its author
        self._votes_step = ""  # the review of the author's latest work; its votes count for a resubmission

    @property
    def _context(self) -> TaskContext:
        return self._author.context

    def run(self) -> None:
        """Work on the task, and then free its seat.

        An error blocks only this task, but a cap, an outage and a changed branch are raised.
        """
        release = partial(ReleaseTask, **self._submitter.ids)
        try:
            remarks = self._run_rounds()
        except StoreError:
            raise
        except (Halted, Interrupted):
            self._write_if_allowed(release())
            raise
        except NeedsHumanApproval as wait:
            attention = self._notes.attention(has_stopped=False)
            self._write_if_allowed(
                release(problem=str(wait), approval_id=wait.approval_id, attention=attention)
            )
        except (RoundtableError, OSError) as error:
            if outage_in(error):
                raise  # the task keeps its claims, and is replayed once the cause is mended
            if isinstance(error, OSError):
                require_disks_and_branch(self._context.spec)  # `tempfile` reports a full disk as ENOENT
            if isinstance(error, RoundtableError) and error.code == "branch_changed":  # no task can land
                self._write_if_allowed(release())
                raise
            problem = None if self._is_stopping else str(error)
            attention = [*self._outcome.attention, *self._notes.attention(has_stopped=True)]
            self._write_if_allowed(release(problem=problem, attention=attention))
        else:
            self._write_if_allowed(release(has_landed=True, attention=remarks))

    def _run_rounds(self) -> list[Attention]:
        """Return once the task is done, with what needs a look if it is done without a patch."""
        once, submitter, author = self._context.once, self._submitter, self._author
        change, submitted, sent_back, is_told = None, Submission(), author.sent_back, False
        summary, is_resubmitted = "", False
        rounds = count(1)
        while True:
            round = next(rounds)
            step = f"{self._name}/{{}}-{round}".format
            author.follow_handovers(round)
            base = once(step("prepare"), RoundBase, partial(self._prepare, step("implement"), change))
            if base.additions > author.additions_seen:  # the user has answered, or given new directions
                sent_back.clear()
                self._notes.said.clear()
                self._acceptance.said.clear()
            is_resubmitted = not is_resubmitted and self._needs_no_author(step("implement"), base)
            if is_resubmitted:
                change = author.worktree.change(base, base.start)
            else:
                with self._acceptance.being_written(base.target):
                    change, summary = author.write(step("implement"), round, base, change, self._outcome)
                self._acceptance.said.append(summary)
                self._votes_step = step("review")
            author.additions_seen = base.additions
            patch, lacks_files = author.worktree.patch(change), bool(self._notes.left_out) and not is_told
            proposing = partial(
                submitter.submit,
                step("propose"),
                patch,
                summary,
                submitted,
                base.answers,
                lacks_files=lacks_files,
            )
            submitted = once(step("propose"), Submission, proposing)
            outcome: StepOutcome = submitted
            if not outcome.fault:
                outcome = self._review_and_land(step, submitted, change if patch else None)
            elif submitted.may_be_done and summary.strip() and not has_question_mark(summary):
                name = step("confirm")
                outcome = once(name, StepOutcome, partial(self._confirm_done, name, base.target, summary))
            if not outcome.fault:
                return outcome.attention
            self._outcome, is_told = outcome, is_told or outcome.fault == "left_out"
            if self._is_allowed_now(outcome):
                self._outcome = ALLOWED_NOW
            elif outcome.has_open_dispute and not author.new_additions():
                raise Refused("it waits for your decision on a disputed acceptance test", code="tests_failed")
            elif outcome.fault != "left_out":  # that happens only once, and costs no round
                sent_back[outcome.cap] += 1
                is_over_the_cap = sent_back[outcome.cap] > getattr(self._context.spec.budget, outcome.cap)
                if is_over_the_cap and not author.new_additions():
                    asks_the_user = not patch and has_question_mark(summary)
                    if asks_the_user or not author.escalation.has_next:
                        raise self._give_up(submitted, outcome, round)
                    author.escalation.hand_over(
                        round + 1, one_line(outcome.text, 600), (change.base, change.commit)
                    )

    def _confirm_done(self, step: str, target: str, summary: str) -> StepOutcome:
        """Return an outcome with no `fault` if the target already does the task."""
        if (judged := self._acceptance.judge(Change(base=target, commit=target))).fault:
            return judged
        return confirm_already_done(self._context, self._assignment, step, target, summary)

    def _is_allowed_now(self, outcome: StepOutcome) -> bool:
        """Return whether a patch went back for changed tests that the user has since allowed, at a resume."""
        acceptance = self._assignment.acceptance(self._context.spec.test_setup.tooling)
        is_allowed = bool(outcome.tests and acceptance.needs_no_judge(outcome.tests.changed))
        return is_allowed or self._acceptance.is_overruled(outcome)

    def _needs_no_author(self, step: str, base: RoundBase) -> bool:
        """Return whether the last patch can be resubmitted as it is, since its changed tests are allowed."""
        has_news = base.dropped or base.additions > self._author.additions_seen
        return self._outcome is ALLOWED_NOW and not has_news and not self._context.journal.attempts(step)

    def _review_and_land(
        self, step: Callable[[str], str], submitted: Submission, change: Change | None
    ) -> StepOutcome:
        """Take a revision through its tests, its review and the merge queue.

        `change` is None if the seat made the proposal with its own tools, and not in its files.
        """
        context, once, reviewed = self._context, self._context.once, submitted

        @cache
        def shown() -> Change:
            return change or self._change_in(reviewed)

        def hold_review(name: str, tests: TestVerdict | None = None, *, same_as: str = "") -> StepOutcome:
            """`same_as` is an earlier review of the same work, whose test results and votes count."""
            if not tests:
                testing = partial(tests_before_review, context, self._assignment, submitted, shown())
                if (tested := once(f"{same_as or name}/tests", StepOutcome, testing)).fault:
                    return tested
                if (tested := self._acceptance.judge(shown(), tested.tests)).fault:
                    return tested
                tests = tested.tests
            about_author = self._notes.attention(has_stopped=False)
            votes_step = (same_as or name).replace(step("review"), self._votes_step)
            review = Review(context, self._assignment, name, votes_step, submitted, shown(), tests)
            return self._unless_followed_up(partial(review.run, about_author))

        def add_tests() -> Submission:
            if (whole := self._acceptance.added_to(shown())) == shown():
                return reviewed
            patch, summary = (
                self._author.worktree.patch(whole),
                "The test writer's acceptance tests are added.",
            )
            name, answers = step("add_tests"), reviewed.answers
            return self._submitter.submit(name, patch, summary, reviewed, answers, lacks_files=False)

        outcome = once(step("review"), StepOutcome, partial(hold_review, step("review")))
        if self._acceptance.has_writer and not outcome.fault:
            outcome = submitted = once(step("add_tests"), Submission, add_tests)
            if submitted != reviewed and not submitted.fault:
                name = f"{step('review')}/with-tests"
                outcome = once(name, StepOutcome, partial(hold_review, name, same_as=step("review")))
        land = partial(self._unless_followed_up, partial(self._submitter.land, submitted))
        outcome = outcome if outcome.fault else once(step("land"), StepOutcome, land)
        if outcome.needs_review:  # the gate has found changed tests in files that the patch does not touch
            name = f"{step('review')}/changed-tests"
            outcome = once(name, StepOutcome, partial(hold_review, name, outcome.tests))
            outcome = outcome if outcome.fault else once(f"{step('land')}/again", StepOutcome, land)
        return outcome

    def _unless_followed_up(self, judge: Callable[[], StepOutcome]) -> StepOutcome:
        """Return `judge()`. If the user has said more, a patch that is stuck goes back to its author."""
        try:
            return judge()
        except Refused as refusal:
            if (
                refusal.code not in ("too_few_approvals", "approval_denied")
                or not self._author.new_additions()
            ):
                raise
            return StepOutcome(fault="review", text=f"It could not land: {refusal}")

    def _change_in(self, submitted: Submission) -> Change:
        workspace = self._context.spec.workspace
        with self._context.snapshot() as db:
            changes = find_proposal(db, submitted.proposal_id).changes
        edits = PatchFiles(self._context.spec.root, workspace).load(changes)
        base, commit = commits_of(
            workspace.objects, self._context.target(), workspace.source.subfolder, edits
        )
        return Change(base=base, commit=workspace.keep(commit))

    def _prepare(self, name: str, earlier: Change | None) -> RoundBase:
        self._context.journal.write(Advance(**self._submitter.ids, status="in_progress"))
        starting = partial(self._author.worktree.start_round, name, self._context.target(), earlier)
        base = retry_for_the_network(self._context, self._author.seat, starting)
        if not earlier:
            take_over(
                self._context.spec, self._context.journal, self._assignment, self._author.worktree, base
            )
        additions = additions_of(self._context.journal.run())
        return base.model_copy(
            update={"answers": len(self._submitter.answers()), "additions": len(additions)}
        )

    def _give_up(self, submitted: Submission, outcome: StepOutcome, rounds: int) -> RoundtableError:
        """Reject the proposal, and return the error that blocks the task."""
        why = f"given up after {plural(rounds, 'round')} (budget.{outcome.cap}). {outcome.text}"
        if submitted.proposal_id:
            self._write_if_allowed(Reject(proposal_id=submitted.proposal_id, reason_md=why, actor="system"))
        return Refused(why, code="rounds_exhausted")

    @property
    def _is_stopping(self) -> bool:
        return self._context.journal.stopping.is_set()

    def _write_if_allowed(self, command: ReleaseTask | Reject) -> None:
        """Write a command, and ignore a refusal.

        Someone else may have ended the run, the task or the proposal.
        """
        with contextlib.suppress(Refused):
            self._context.journal.write(command)
