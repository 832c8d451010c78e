"""The attempts at a team's task. They make its first patch, and only the best one is proposed."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from roundtable.checks.suite import SuiteRun
from roundtable.checks.verdict import Trial
from roundtable.executors.test_runner import TestRunner
from roundtable.journal.journal import Journal
from roundtable.landing import rpc
from roundtable.providers.turn import Turn
from roundtable.workflows.attempts.judge import Judge
from roundtable.workflows.attempts.records import Candidate
from roundtable.workflows.attempts.side_by_side import NO_CHANGE, SideBySide
from roundtable.workflows.team.acceptance import TaskAcceptance
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.context import TaskContext
from roundtable.workflows.team.outcomes import StepOutcome
from roundtable.workflows.team.review_tests import tests_of_change
from roundtable.workflows.team.step_names import attempt_name
from roundtable.workflows.team.worktree import Change
from roundtable.workspace.workspace import Workspace


class TaskAttempts(SideBySide):
    def __init__(
        self,
        context: TaskContext,
        assignment: Assignment,
        step: str,
        target: str,
        write: Callable[[TaskContext], Candidate],
        acceptance: TaskAcceptance,
    ) -> None:
        """`write` has the task's implementer write a first patch on `target`, as a context seats it."""
        spec, task = context.spec, assignment.task
        self._context, self._assignment, self._write = context, assignment, write
        self._acceptance_tests = acceptance
        self._seat = seat = spec.seats[assignment.owner]
        self._setup = spec.test_setup.at(spec.workspace, target)
        self._runs_tests = rpc.policy(context.journal.call, spec.run_id).tests_required
        self.journal = context.journal.within(step)
        self.lineup, self.workspace, self.base = seat.lineup, seat.workspace, target
        self.test_command = self._setup.tooling.test_command if self._runs_tests else ""
        self.ref_names = spec.run_id, attempt_name(assignment.id, assignment.attempt)
        judges = [*spec.seats_for("reviewer"), *spec.seats_for("chair")]
        text = f"{task['title']}\n\n{task['body_md']}"
        self.judge = Judge(judges[0].id, judges[0].templates, text) if judges else None

    def make(self, journal: Journal, workspace: Workspace, templates: list[Turn]) -> Candidate:
        seat = self._seat.on(templates).model_copy(update={"workspace": workspace})
        context = replace(
            self._context.with_seat(seat), journal=journal, seat_locks={seat.id: threading.Lock()}
        )
        candidate = self._write(context)
        if candidate.commit == self.base:
            candidate.problem = NO_CHANGE
        elif self._runs_tests:
            change = Change(base=self.base, commit=str(candidate.commit))
            tested = context.once("tests", StepOutcome, partial(self._check, context, change))
            candidate.tests, candidate.problem = tested.tests, tested.text if tested.fault else ""
        return candidate

    def _check(self, context: TaskContext, change: Change) -> StepOutcome:
        """Run the whole suite on an attempt. The outcome has a `fault` if no review could save it."""
        tests = tests_of_change(context, context.spec.seats[self._seat.id], change, only_touched=False)
        acceptance = self._assignment.acceptance(self._setup.tooling)
        problem = tests.problem or acceptance.problem(acceptance.hopeless(tests.changed))
        problem = problem or self._acceptance_tests.problem_of(change)
        return StepOutcome(fault="tests" if problem else None, text=problem or tests.counts, tests=tests)

    def run_tests(self, trial: Trial) -> SuiteRun:
        runner = TestRunner(self._setup, self.workspace, self._context.spec.redact, self.journal.check)
        return runner.run_trial(trial, self.base, releases_commits=False)
