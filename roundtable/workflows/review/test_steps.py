"""The steps that run findings' tests, on a change and on its base. A team's reviews use them too."""

import contextlib
import posixpath
from collections.abc import Sequence

from roundtable.checks.findings import MAX_TESTS, CheckedFinding
from roundtable.checks.model_tests import ModelTest, TestCheck, add_test, without_tests
from roundtable.core.errors import InvalidReply, SetUpFailed
from roundtable.core.text import listing, one_line
from roundtable.executors.environment import TestSetup
from roundtable.executors.test_runner import TestRunner
from roundtable.journal.journal import Journal, keyed_step
from roundtable.workspace.workspace import Workspace


class TestSteps:
    """Runs one test at a time, and records each result in its finding."""

    def __init__(
        self,
        journal: Journal,
        setup: TestSetup,
        workspace: Workspace,
        base: str,
        head: str,
        prefix: str = "",
        is_by_a_seat: bool = False,
    ) -> None:
        """The workspace is set up when the first test needs it. The steps' names begin with `prefix`."""
        self._journal, self._workspace, self._prefix = journal, workspace, prefix
        self._base, self._head = base, head
        self._trusted = [base] if is_by_a_seat else [base, head]
        self._given_setup, self._setup = setup, setup.at(workspace, head)
        self._base_can_be_set_up = True

    @property
    def command(self) -> str:
        """The project's test command, or "" if it has no tests yet."""
        return self._setup.tooling.test_command

    def run(self, findings: Sequence[CheckedFinding]) -> None:
        """Run the tests of one reply. Raises `SetUpFailed`."""
        for finding, test in [(each, each.test) for each in findings if each.test][:MAX_TESTS]:
            finding.check = self._on_the_change(test)

    def run_again(self, findings: Sequence[CheckedFinding]) -> None:
        """Run the tests of an earlier revision's findings, in place of any copy that the author has added."""
        for finding in findings:
            if finding.test:
                finding.check = self._check("test", finding.test, self._head, replaces_a_copy=True)

    def to_mend(self, findings: Sequence[CheckedFinding]) -> list[CheckedFinding]:
        """Return the findings whose tests showed nothing, and may if their author corrects them."""
        broken = [each for each in findings if each.check and each.check.can_be_mended]
        # Without a test command, no correction could be run either.
        return broken if self.command or any(each.check and each.check.output for each in broken) else []

    def run_mended(self, broken: Sequence[CheckedFinding], mended: Sequence[ModelTest | None]) -> None:
        for finding, test in zip(broken, mended, strict=True):
            if test:
                finding.test, finding.check = test, self._on_the_change(test)

    def run_on_base(self, findings: Sequence[CheckedFinding]) -> None:
        """Find out whether the tests of the confirmed findings fail without the change too."""
        for finding in findings:
            if finding.test and finding.status == "confirmed":
                finding.fails_on_base = self._fails_on_base(finding.test)

    def _on_the_change(self, test: ModelTest) -> TestCheck:
        """Run a test on the reviewed code. Raises `SetUpFailed`."""
        return self._check("test", test, self._head)

    def _fails_on_base(self, test: ModelTest) -> bool | None:
        """Return whether a test fails without the change too, or None if it gives no result there."""
        if not self._base_can_be_set_up:
            return None
        try:
            check = self._check("base", test, self._base)
        except SetUpFailed:
            self._base_can_be_set_up = False
            self._journal.note("setup_command fails on the base, so no test is run there", "warning")
            return None
        return check.shows_a_bug if check.shows_a_bug or check.outcome == "passed" else None

    def _check(self, label: str, test: ModelTest, commit: str, *, replaces_a_copy: bool = False) -> TestCheck:
        def run() -> TestCheck:
            # Both commits are named, so that Python imports every changed package from the workspace.
            other = self._base if commit == self._head else self._head
            at = without_tests(self._workspace, commit, [test]) if replaces_a_copy else commit
            check = self._runner(self._setup_for(test)).check_test(test, at, other)
            if check.left_out:  # it may be the very test that shows the bug
                reason = f"the test command did not run {one_line(listing(check.left_out, 5), 300)}"
                return TestCheck(outcome="not_run", reason=reason)
            return check

        step = keyed_step(f"{self._prefix}{label} {one_line(posixpath.basename(test.path), 60)}", test)
        inputs = [commit, self._setup.inputs(self._workspace.source.checkout)]
        return self._journal.once(step, inputs, TestCheck, run, shows_settings=False)

    def _setup_for(self, test: ModelTest) -> TestSetup:
        """Return the project's commands. If it has no tests, they are detected with this one added."""
        if not self.command:
            with contextlib.suppress(InvalidReply):
                with_test = add_test(test, self._head, self._runner(self._setup).shell, "")
                return self._given_setup.at(self._workspace, with_test)
        return self._setup

    def _runner(self, setup: TestSetup) -> TestRunner:
        return TestRunner(setup, self._workspace, self._journal.redact, self._journal.check, self._trusted)
