"""The acceptance tests of a team's task. They join its patch only once the review has approved that."""

import contextlib
import sqlite3
from collections.abc import Iterator

from roundtable.agents.opening import Opening
from roundtable.checks.attention import Attention
from roundtable.checks.verdict import TestVerdict
from roundtable.journal.records import attempts_at
from roundtable.providers.turn import Turn
from roundtable.workflows.acceptance.records import RESULT_STEP, AcceptanceResult
from roundtable.workflows.acceptance.seats import Seat, Seats, Task, third_seat
from roundtable.workflows.acceptance.suite import AcceptanceSuite
from roundtable.workflows.acceptance.trials import Trials, with_tests
from roundtable.workflows.team.additions import additions_of
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.context import RepoContext, TaskContext
from roundtable.workflows.team.outcomes import StepOutcome
from roundtable.workflows.team.step_names import attempt_name
from roundtable.workflows.team.worktree import Change


class TaskAcceptance:
    """Judges one task's patches. Without a test writer, it lets each pass and adds nothing."""

    def __init__(self, context: TaskContext, assignment: Assignment) -> None:
        self._context, self._assignment = context, assignment
        self._journal = context.journal.within(attempt_name(assignment.id, assignment.attempt))
        self._suite: AcceptanceSuite | None = None
        self.said: list[str] = []  # the implementer's summaries since the user last added a text

    @contextlib.contextmanager
    def being_written(self, start: str) -> Iterator[None]:
        """Have the tests written while the first such block runs. `start` is the task's starting commit."""
        if self._suite or not self._context.spec.seats_for("test_writer"):
            yield
            return
        self._suite = self._new_suite(start)
        with self._suite.being_written():
            yield

    def judge(self, change: Change, tests: TestVerdict | None = None) -> StepOutcome:
        """Return an outcome with a `fault` if a test fails, or else with `tests` and the evidence added."""
        if not self._suite:
            return StepOutcome(tests=tests)
        result = self._suite.judge(change.base, change.commit, "\n".join(self.said))
        if not result.problem:
            return StepOutcome(text=result.headline, tests=tests and result.with_evidence(tests))
        return StepOutcome(
            fault="tests",
            text=f"With the patch, {result.problem}.\n\n{result.failures}".strip(),
            failed_acceptance=[test.path for test in result.having("failed")],
            attention=[Attention(code="question", text=result.question)] if result.question else [],
        )

    def problem_of(self, attempt: Change) -> str:
        """Return why the tests refuse one of several attempts, or ""."""
        return self._suite.judge(attempt.base, attempt.commit, "").problem if self._suite else ""

    def is_overruled(self, outcome: StepOutcome) -> bool:
        """Return whether a patch went back only for tests that the user has since dropped."""
        paths, suite = outcome.failed_acceptance, self._suite
        return bool(suite and paths and all(map(suite.is_dropped_by_the_user, paths)))

    @property
    def has_writer(self) -> bool:
        return bool(self._suite)

    def added_to(self, change: Change) -> Change:
        """Return the change that was judged last, with the tests that it has passed."""
        result, workspace = self._journal.stored(RESULT_STEP, AcceptanceResult), self._context.spec.workspace
        commit = with_tests(workspace, self._journal, change.commit, result.to_land if result else [])
        return Change(base=change.base, commit=commit)

    def _new_suite(self, start: str) -> AcceptanceSuite:
        spec, assignment = self._context.spec, self._assignment
        author, added = spec.seats[assignment.owner], additions_of(self._journal.run())
        task = Task(
            [spec.goal or assignment.task["title"], *(each.text for each in added)],
            title=assignment.task["title"],
            plan=assignment.task["body_md"] or assignment.task["title"],
            has_additions=bool(added),
        )
        writers = sorted(spec.seats_for("test_writer"), key=lambda seat: seat.vendor == author.vendor)
        writer = Seat(writers[0].id, writers[0].templates, writers[0].persona)
        others = (seat for role in ("reviewer", "tester", "chair") for seat in spec.seats_for(role))
        judges = [Seat(seat.id, seat.templates, seat.persona) for seat in others]
        judge = third_seat(judges, [*writer.templates, *author.templates, *author.lineup.turns])
        at_once = 2 * spec.parallel_calls_with(author)
        paths = [each.path for each in assignment.resources if each.type in ("file", "symbol")]
        repo = RepoContext(spec.workspace, start, task.text, paths)

        def opening(turn: Turn) -> Opening:
            return self._context.opening(repo, self._context.view(repo, turn))

        seats = Seats(self._journal, task, spec.workspace, opening, writer, judge, at_once)
        setup = spec.test_setup.at(spec.workspace, start)
        trials = Trials(self._journal, setup, author.workspace, start)
        return AcceptanceSuite(seats, trials, setup.tooling.allow_test_changes)


def stored_result(db: sqlite3.Connection, run_id: str, assignment: Assignment) -> AcceptanceResult | None:
    """Return a task's acceptance tests as they stand, or None if it has had no test writer."""
    steps = attempts_at(db, run_id, f"{attempt_name(assignment.id, assignment.attempt)}/{RESULT_STEP}")
    return next((AcceptanceResult.model_validate(it.result) for it in reversed(steps) if it.result), None)
