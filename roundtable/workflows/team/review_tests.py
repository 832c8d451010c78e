"""The tests that are run before a patch's review, whose results the reviewers see."""

from functools import partial

from roundtable.checks.suite import SuiteRun
from roundtable.checks.verdict import TestVerdict, Trial, judge_change
from roundtable.core.errors import ConfigError, Refused
from roundtable.core.outages import outage_in
from roundtable.executors.test_runner import TestRunner
from roundtable.landing import rpc
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.context import TaskContext
from roundtable.workflows.team.network import retry_for_the_network
from roundtable.workflows.team.outcomes import StepOutcome, Submission, failed_set_up, failing, unaccepted
from roundtable.workflows.team.spec import Seat
from roundtable.workflows.team.worktree import Change


def tests_before_review(
    context: TaskContext, assignment: Assignment, submitted: Submission, change: Change
) -> StepOutcome:
    """Return an outcome with the results to show, or with a `fault` if no review could save the patch.

    Only the test files that the patch touches are run, outside the merge queue. The queue runs the whole
    suite for a team with a tester, and before a patch is sent back: some tests fail when they run alone, or
    until another task has landed.
    """
    spec, author = context.spec, context.spec.seats[assignment.owner]
    acceptance = assignment.acceptance(spec.test_setup.tooling)
    if not rpc.policy(context.journal.call, spec.run_id).tests_required:
        untested = TestVerdict(counts="no tests ran", evidence="none")
        return StepOutcome(text="the policy asks for no tests", tests=untested)
    tests = None if spec.seats_for("tester") else tests_of_change(context, author, change, only_touched=True)
    if not tests or tests.problem or acceptance.hopeless(tests.changed):
        try:
            testing = partial(context.test, submitted.proposal_id)
            tests = TestVerdict.model_validate(retry_for_the_network(context, author, testing))
        except Refused as refusal:
            if refusal.code == "merge_conflict":
                return StepOutcome(fault="conflict", text=str(refusal))
            if outcome := failed_set_up(refusal):
                return outcome
            raise
    hopeless = tests.model_copy(update={"changed": acceptance.hopeless(tests.changed)})
    headline = tests.counts if tests.evidence else "it touches no test"
    return failing(tests) or unaccepted(acceptance, hopeless) or StepOutcome(text=headline, tests=tests)


def tests_of_change(context: TaskContext, author: Seat, change: Change, *, only_touched: bool) -> TestVerdict:
    """Run a change's tests in its author's workspace, and return their verdict.

    With `only_touched`, a change that touches no test runs none, and the verdict's `evidence` is None.
    """
    spec = context.spec
    setup, baseline = spec.test_setup.for_change(spec.workspace, change.base, change.commit)
    tests = TestRunner(setup, author.workspace, spec.redact, context.journal.check)

    def run(trial: Trial) -> SuiteRun:
        with context.seat_locks[author.id]:
            return tests.run_trial(trial, change.base, releases_commits=False)

    try:
        return judge_change(
            spec.workspace.objects,
            change.base,
            change.commit,
            tooling=setup.tooling,
            folder=spec.workspace.source.subfolder,
            run=run,
            baseline=baseline,
            only_touched=only_touched,
        )
    except ConfigError as error:  # such as a set-up that fails
        if outage_in(error):
            raise
        return TestVerdict(problem=str(error), counts="no tests ran")
