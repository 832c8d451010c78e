"""Running one attempt's code against the new tests of another."""

from collections.abc import Callable
from dataclasses import dataclass

from roundtable.checks.failure_causes import cause_of
from roundtable.checks.model_tests import code_under_test
from roundtable.checks.suite import SuiteRun
from roundtable.checks.test_code import TestChanges
from roundtable.checks.test_code.snapshot import Snapshot
from roundtable.checks.verdict import Trial
from roundtable.core.text import listing
from roundtable.journal.journal import StepResult
from roundtable.workflows.attempts.records import Candidate
from roundtable.workspace.workspace import Workspace

WHOLE_SUITE = "suite"  # stands for a test whose id is not known


class CrossResult(StepResult):
    """The tests of another attempt that fail on an attempt's code."""

    failed: list[str]

    @property
    def headline(self) -> str:
        return f"fails {listing(self.failed, 5)}" if self.failed else "fails none"


@dataclass(frozen=True)
class CrossTests:
    """Tests changes that were all made on the commit `base`."""

    workspace: Workspace
    base: str
    test_command: str
    run: Callable[[Trial], SuiteRun]

    def test_files(self, candidate: Candidate) -> list[str]:
        """Return the test files that a change adds or edits."""
        return self._changes(self.base, str(candidate.commit)).test_files if self.test_command else []

    def failures(self, code: Candidate, tests: Candidate) -> CrossResult:
        """Run the code of one survivor with the tests of another. A test must fail twice to count."""
        commit = self._changes(str(tests.commit), str(code.commit)).with_old_tests()
        if self.workspace.objects.tree_id(commit) == self.workspace.objects.tree_id(str(code.commit)):
            return CrossResult(failed=[])  # they are its own tests, which it has passed
        files = tuple(self.test_files(tests))
        # Old tests are the verdict's business: those that failed at the start, and those that were changed.
        verdicts = filter(None, (code.tests, tests.tests))
        old = {test for it in verdicts for test in (*it.failing, *(each.test for each in it.changed))}
        failed = self._failed(Trial("old_tests", commit, 0, files)) - old
        if failed:
            failed &= self._failed(Trial("old_tests", commit, 1, files))
        return CrossResult(failed=sorted(failed))

    def _changes(self, start: str, change: str) -> TestChanges:
        git, folder = self.workspace.objects, self.workspace.source.subfolder
        return TestChanges(git, start, change, folder, self.test_command, ())

    def _failed(self, trial: Trial) -> set[str]:
        """Return the tests that fail because of the code. One that needs its author's own names does not."""
        run = self.run(trial)
        if run.stopped or run.could_not_start or run.written_files:  # such a run shows nothing
            return set()
        if run.outcomes is None:
            return set() if run.exit_status == 0 else {WHOLE_SUITE}
        files, folder = Snapshot(self.workspace.objects, trial.commit), self.workspace.source.subfolder

        def is_the_codes_fault(test: str) -> bool:
            file = run.locations[test].file
            is_code = code_under_test(files, folder, self.test_command, file)
            return cause_of(run.traces[test], file, is_code) != "faulty"

        return set(filter(is_the_codes_fault, run.traces.keys() - run.unloaded))
