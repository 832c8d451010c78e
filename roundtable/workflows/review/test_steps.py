"""The review's steps that run the findings' tests, on the change and on its base."""

import contextlib
import posixpath

from roundtable.checks.model_tests import ModelTest, TestCheck, add_test
from roundtable.core.errors import InvalidReply, SetUpFailed
from roundtable.core.text import one_line
from roundtable.executors.environment import TestSetup
from roundtable.executors.test_runner import TestRunner
from roundtable.journal.journal import Journal, keyed_step
from roundtable.workflows.review.spec import ReviewSpec
from roundtable.workflows.review.workspaces import scratch


class TestSteps:
    """Runs one test at a time in a scratch workspace, which is set up when the first one needs it."""

    def __init__(self, spec: ReviewSpec, journal: Journal) -> None:
        self._spec, self._journal, self._change = spec, journal, spec.choices.change
        self._workspace = scratch(spec.workspace, "tests")
        self._setup = spec.test_setup.at(self._workspace, self._change.head)
        self._base_can_be_set_up = True

    @property
    def command(self) -> str:
        """The project's test command, or "" if it has no tests yet."""
        return self._setup.tooling.test_command

    def on_the_change(self, test: ModelTest) -> TestCheck:
        """Run a test on the reviewed code. Raises `SetUpFailed`."""
        return self._check("test", test, self._change.head)

    def fails_on_base(self, test: ModelTest) -> bool | None:
        """Return whether a test fails without the change too, or None if it gives no result there."""
        if not self._base_can_be_set_up:
            return None
        try:
            check = self._check("base", test, self._change.base)
        except SetUpFailed:
            self._base_can_be_set_up = False
            self._journal.note("setup_command fails on the base, so no test is run there", "warning")
            return None
        return check.shows_a_bug if check.shows_a_bug or check.outcome == "passed" else None

    def _check(self, label: str, test: ModelTest, commit: str) -> TestCheck:
        def run() -> TestCheck:
            # Both commits are named, so that Python imports every changed package from the workspace.
            other = self._change.base if commit == self._change.head else self._change.head
            return self._runner(self._setup_for(test)).check_test(test, commit, other)

        step = keyed_step(f"{label} {one_line(posixpath.basename(test.path), 60)}", test)
        inputs = [commit, self._setup.inputs(self._workspace.source.checkout)]
        return self._journal.once(step, inputs, TestCheck, run, shows_settings=False)

    def _setup_for(self, test: ModelTest) -> TestSetup:
        """Return the project's commands. If it has no tests, they are detected with this one added."""
        if not self.command:
            with contextlib.suppress(InvalidReply):
                with_test = add_test(test, self._change.head, self._runner(self._setup).shell, "")
                return self._spec.test_setup.at(self._workspace, with_test)
        return self._setup

    def _runner(self, setup: TestSetup) -> TestRunner:
        return TestRunner(setup, self._workspace, self._spec.redact, self._journal.check)
