"""Running acceptance tests in the private workspace. Each result is stored, and is not made again."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

from roundtable.checks.model_tests import TestCheck, without_tests
from roundtable.checks.suite import SuiteRun
from roundtable.executors.environment import TestSetup
from roundtable.executors.test_runner import TestRunner
from roundtable.journal.journal import Journal, StepResult
from roundtable.workflows.acceptance import private_workspace
from roundtable.workflows.acceptance.records import AcceptanceTest
from roundtable.workspace.edits import Draft
from roundtable.workspace.workspace import Workspace

R = TypeVar("R", bound=StepResult)


class Clashes(StepResult):
    """The tests that pass alone, and make the whole suite fail."""

    paths: list[str]

    @property
    def headline(self) -> str:
        return "some do not go with the other tests" if self.paths else "no test newly fails"


def with_tests(workspace: Workspace, journal: Journal, commit: str, tests: Sequence[AcceptanceTest]) -> str:
    """Return a commit that adds tests to `commit`, in place of any files that it has at their paths."""
    draft = Draft(workspace, without_tests(workspace, commit, tests), journal.redact)
    for test in tests:
        draft.write(test.path, test.content)
    return draft.commit()


class Trials:
    """Runs tests at commits of the user's repository. Its methods raise `SetUpFailed`."""

    def __init__(self, journal: Journal, setup: TestSetup, author: Workspace, start: str) -> None:
        self._journal, self._setup, self._author, self._start = journal, setup, author, start
        self.test_command = setup.tooling.test_command

    def at_the_start(self, test: AcceptanceTest) -> TestCheck:
        def run() -> TestCheck:
            return self._runner.check_test(test, self._start, self._start)

        return self._once("acceptance-before", self._inputs(self._start, [test]), TestCheck, run)

    def on_change(self, test: AcceptanceTest, base: str, change: str) -> TestCheck:
        """Run one test alone, so that its output tells nothing of the others."""

        def run() -> TestCheck:
            return self._runner.check_test(test, without_tests(self._workspace, change, [test]), base)

        return self._once("acceptance-after", self._inputs(change, [test]), TestCheck, run)

    def clashes(self, tests: Sequence[AcceptanceTest], base: str, change: str) -> list[str]:
        """Run the whole suite with these tests, and return the paths of those that it cannot have."""

        def run_with(added: Sequence[AcceptanceTest]) -> SuiteRun:
            prepared = self._runner.ensure_set_up(change, releases_commits=False)
            return self._runner.run_suite(with_tests(self._workspace, self._journal, prepared, added), base)

        def find() -> Clashes:
            together = run_with(tests)
            if together.exit_status == 0 and not together.named("failed"):
                return Clashes(paths=[])
            if not _is_worse(together, plain := run_with([])):
                return Clashes(paths=[])
            fitting: list[AcceptanceTest] = []
            for test in tests:
                fitting += [] if _is_worse(run_with([*fitting, test]), plain) else [test]
            return Clashes(paths=[test.path for test in tests if test not in fitting])

        return self._once("acceptance-suite", self._inputs(change, tests), Clashes, find).paths

    def clear_files(self) -> None:
        """Take the last test out of the workspace, which an author without a sandbox could look into."""
        if "_workspace" in self.__dict__ and self._workspace.is_ready:
            with self._workspace.at(self._start):
                pass

    @cached_property
    def _workspace(self) -> Workspace:
        return private_workspace.open_beside(self._author, self._start)

    @cached_property
    def _runner(self) -> TestRunner:
        return TestRunner(self._setup, self._workspace, self._journal.redact, self._journal.check)

    def _inputs(self, commit: str, tests: Sequence[AcceptanceTest]) -> list[object]:
        # A replay makes the same files under another commit id.
        tree, settings = (
            self._author.objects.tree_id(commit),
            self._setup.inputs(self._author.source.checkout),
        )
        return [tree, settings, [(test.path, test.content) for test in tests]]

    def _once(self, step: str, inputs: list[object], shape: type[R], work: Callable[[], R]) -> R:
        return self._journal.once(step, inputs, shape, work, shows_settings=False)


def _is_worse(run: SuiteRun, plain: SuiteRun) -> bool:
    has_begun_to_fail = run.exit_status != plain.exit_status and run.exit_status != 0
    return has_begun_to_fail or bool(run.named("failed") - plain.named("failed"))
