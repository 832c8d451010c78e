"""A pipeline's acceptance tests: what the test writer is told, and what a follow-up takes over."""

import contextlib
from collections.abc import Iterator

from roundtable.agents.opening import Opening
from roundtable.journal.journal import Journal
from roundtable.providers.turn import Turn
from roundtable.workflows.acceptance import private_workspace
from roundtable.workflows.acceptance.records import RESULT_STEP, AcceptanceResult, AcceptanceTest
from roundtable.workflows.acceptance.seats import Seat, Seats, Task, third_seat
from roundtable.workflows.acceptance.suite import AcceptanceSuite
from roundtable.workflows.acceptance.trials import Trials
from roundtable.workflows.pipeline.build_steps import BuildSteps
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.plan_text import as_text
from roundtable.workflows.pipeline.replies import Plan
from roundtable.workflows.pipeline.roles import Roles
from roundtable.workflows.pipeline.user_input import UserInput, in_part


class AcceptanceSteps:
    """Gives `build` the tests that judge each change. Without a test writer, it does nothing."""

    def __init__(
        self, roles: Roles, journal: Journal, build: BuildSteps, facts: Facts, user: UserInput
    ) -> None:
        self._roles, self._journal, self._build, self._facts, self._user = roles, journal, build, facts, user
        self._spec = spec = roles.spec
        self._requirements = spec.config.project.requirements or [spec.config.project.objective]

    @contextlib.contextmanager
    def being_written(self, plan: Plan | None) -> Iterator[None]:
        """Have the tests written while the block runs."""
        if "test_writer" not in self._spec.seats:
            yield
            return
        covered, earlier = self._from_earlier_parts()
        self._build.acceptance = suite = self._suite(plan, covered)
        with suite.being_written(earlier):
            yield
        self._facts.record_acceptance(suite.frozen)

    def remove_workspace(self) -> None:
        if self._build.acceptance:
            with contextlib.suppress(OSError):  # `roundtable clean` can try again
                private_workspace.remove_beside(self._spec.workspace)

    def _from_earlier_parts(self) -> tuple[int, list[AcceptanceTest]]:
        """Return how many requirements need no new tests, and the tests that they have."""
        met, stored = self._user.met_requirements, self._journal.attempts(RESULT_STEP)
        for result in (AcceptanceResult.model_validate(it.result) for it in reversed(stored) if it.result):
            if (covered := len(result.requirements)) < len(self._requirements):
                tests = result.after_landing() if covered <= met else result.for_a_new_change()
                return max(covered, met), tests.tests
        return met, []

    def _suite(self, plan: Plan | None, covered: int) -> AcceptanceSuite:
        spec, build, project = self._spec, self._build, self._spec.config.project
        task = Task(
            self._requirements,
            wanted=range(covered + 1, len(self._requirements) + 1),
            objective=project.objective,
            plan=as_text(plan) if plan else "",
            has_additions=bool(self._user.additions),
        )
        writer = Seat("test_writer", spec.seats["test_writer"])
        judges = [Seat(role, spec.seats[role]) for role in ("validator", "critic") if role in spec.seats]
        judge = third_seat(
            judges, [*writer.templates, *spec.templates.get("engineer", []), *spec.lineup.turns]
        )

        def opening(turn: Turn) -> Opening:
            view = self._roles.view("test_writer", {"plan": plan}, turn)
            return self._roles.opening("test_writer", turn, view)

        seats = Seats(self._journal, task, spec.workspace, opening, writer, judge, parallel_calls=2)
        setup = spec.test_setup.model_copy(update={"tooling": build.tests.tooling})
        trials = Trials(self._journal, setup, spec.workspace, build.base)
        return AcceptanceSuite(seats, trials, project.allow_test_changes, in_part("", self._user.part))
