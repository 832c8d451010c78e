"""The verdict: what the tests have shown about a change. docs/verdict.md states the rules.

The pipeline, the team and the merge queue all call `judge_change`. They differ only in how they run a test.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import BaseModel

from roundtable.checks.attention import Attention
from roundtable.checks.baseline import NO_TESTS
from roundtable.checks.changed_tests import ChangedTest, Comparison
from roundtable.checks.evidence import Evidence
from roundtable.checks.gate import gate_problem
from roundtable.checks.suite import SuiteRun
from roundtable.checks.suite_attention import about_tests
from roundtable.checks.test_code import TestChanges
from roundtable.config.schema import Tooling
from roundtable.workspace.git import Git

# start, change: those commits. old_tests: the start's tests on the new code. old_code: the reverse.
Purpose = Literal["start", "change", "old_tests", "old_code"]


class TestVerdict(BaseModel):
    """What the tests have shown about a change. It is stored, so its fields are part of the format."""

    problem: str = ""  # empty if the gate is met
    counts: str
    output: str = ""
    failing: list[str] = []
    vanished: list[str] = []
    newly_skipped: list[str] = []
    flaky: list[str] = []
    changed: list[ChangedTest] = []  # looked for only if the gate is met; each needs to be accepted
    counts_before: str = ""  # of the start, if its tests were run
    evidence: Evidence | None = None
    attention: list[Attention] = []

    @property
    def passed(self) -> bool:
        return not self.problem


class Trial(NamedTuple):
    """One test run that the verdict needs."""

    purpose: Purpose
    commit: str
    attempt: int = 0  # above 0 for a rerun, which must not be answered from a cache
    only: tuple[str, ...] = ()  # the test files to run; empty for the whole suite


def judge_change(
    git: Git,
    start: str,
    change: str,
    *,
    tooling: Tooling,
    folder: str,
    run: Callable[[Trial], SuiteRun],
    baseline: SuiteRun | None = None,
    only_touched: bool = False,
    try_new_tests: bool = True,
) -> TestVerdict:
    """Test the commit `change`, which was made on `start`, and return the verdict.

    The start's tests are run only if `baseline` is not given and they could matter. `only_touched` runs just
    the test files that the change touches. Without `try_new_tests`, the author's tests are not run on the old
    code, for a caller that has done so already.
    """
    if not tooling.test_command:
        return TestVerdict(counts="no tests ran", evidence="none")
    known = {at.file for at in baseline.locations.values()} - {""} if baseline else set()
    code = TestChanges(git, start, change, folder, tooling.test_command, known)
    if only_touched and not (code.edited or code.added or code.settings):
        return TestVerdict(counts="no tests ran")
    only = _touched_tests(code) if only_touched else ()
    return _Judge(git, start, change, tooling, code, run, baseline, only).verdict(try_new_tests)


def _touched_tests(code: TestChanges) -> tuple[str, ...]:
    """Return the touched test files, or nothing if the change can also affect the tests in other files."""
    return () if code.settings or set(code.edited) - set(code.test_files) else tuple(code.test_files)


class _Judge:
    """Makes the test runs for one change, each only when a rule needs it."""

    def __init__(
        self,
        git: Git,
        start: str,
        change: str,
        tooling: Tooling,
        code: TestChanges,
        run: Callable[[Trial], SuiteRun],
        baseline: SuiteRun | None,
        only: tuple[str, ...],
    ) -> None:
        self._git, self._start, self._change, self._tooling = git, start, change, tooling
        self._code, self._run_trial, self._only = code, run, only
        self._baseline = baseline and within(baseline, only)
        self._attempts: list[SuiteRun] = []  # the runs of the change
        self._flaky: set[str] = set()

    def verdict(self, try_new_tests: bool) -> TestVerdict:
        after, problem = self._run_until_gate_is_met()
        tests = Comparison(self._code, self._before(after), after)
        changed: list[ChangedTest] = []
        evidence: Evidence = "none"
        if not problem:
            tests, changed = self._changed_tests(tests, after)
            evidence = self._evidence(tests, after, changed, try_new_tests)
        return TestVerdict(
            problem=problem,
            counts=after.headline,
            counts_before=self._baseline.headline if self._baseline else "",
            output=after.output,
            failing=sorted(after.named("failed")),
            vanished=[] if after.stopped else tests.vanished,
            newly_skipped=tests.newly_skipped,
            flaky=sorted(self._flaky),
            changed=changed,
            evidence=evidence,
            attention=about_tests(self._code, self._before(after), changed, self._flaky),
        )

    def _run(self, purpose: Purpose, commit: str, attempt: int = 0) -> SuiteRun:
        has_new_files = purpose in ("change", "old_code")
        only = tuple(file for file in self._only if has_new_files or file in self._code.edited)
        return within(self._run_trial(Trial(purpose, commit, attempt, only)), self._only)

    def _run_change(self) -> SuiteRun:
        self._attempts.append(self._run("change", self._change, len(self._attempts)))
        return self._attempts[-1]

    def _before(self, after: SuiteRun) -> SuiteRun:
        """Return the start's test run. If the change passes and touches no old test, none is made."""
        code = self._code
        is_complete = after.outcomes != {} and not after.stopped_early
        is_clean = is_complete and after.exit_status == 0 and not after.named("failed")
        touches_old_tests = code.edited or code.settings or (code.added and not self._only)
        if not self._baseline and (touches_old_tests or not (is_clean or after.stopped)):
            self._baseline = self._run("start", self._start)
        before = self._baseline or NO_TESTS
        # `npm test` fails in a project that has no tests yet, and that is no failing test.
        is_empty = before.outcomes is None and before.exit_status != 0 and code.brings_first_tests
        return NO_TESTS if is_empty else before

    def _problem(self, after: SuiteRun) -> str:
        before = self._before(after)
        tests = Comparison(self._code, before, after)
        return gate_problem(self._tooling.test_gate, before, after, tests, self._code)

    def _run_until_gate_is_met(self) -> tuple[SuiteRun, str]:
        """Run the change's tests, again up to `test_retries` times. Return the last run and its problem."""
        problem = self._problem(after := self._run_change())
        while problem and len(self._attempts) <= self._tooling.test_retries:
            problem = self._problem(after := self._run_change())
        earlier = self._attempts[:-1]
        self._flaky = {test for run in earlier for test in run.named("failed")} & after.named("passed")
        if earlier and not (problem or self._flaky):
            self._flaky = {"the test command"}
        return after, problem

    @cached_property
    def _old_tests(self) -> str:
        return self._code.with_old_tests()

    def _changed_tests(self, tests: Comparison, after: SuiteRun) -> tuple[Comparison, list[ChangedTest]]:
        """Run the start's tests on the new code if need be, and return the tests that differ in two runs."""
        code, before, control = self._code, self._before(after), None
        has_old_tests = before.outcomes != {}
        new_files_matter = code.added and (tests.fixed or code.may_affect_old_tests)
        if has_old_tests and (code.edited or code.settings or new_files_matter):
            is_start = self._git.tree_id(self._old_tests) == self._git.tree_id(self._start)
            control = before if is_start else self._run("old_tests", self._old_tests)
            tests = Comparison(code, before, after, control)
        first = tests.changed()
        # A test whose own text explains why it no longer runs needs no rerun.
        if any(test.how != "rewritten" and test.old == test.new for test in first):
            after = rerun if not self._problem(rerun := self._run_change()) else after
        if any(test.how == "rewritten" for test in first):
            control = self._run("old_tests", self._old_tests, 1)
        again = {test.test for test in Comparison(code, before, after, control).changed()} if first else ()
        self._flaky |= {test.test for test in first if test.test not in again}
        return tests, [test for test in first if test.test in again]

    def _evidence(
        self, tests: Comparison, after: SuiteRun, changed: list[ChangedTest], try_new_tests: bool
    ) -> Evidence:
        if (after.outcomes is not None or after.stopped_early) and not after.named("passed"):
            return "none"
        is_fixed = set(tests.fixed) - self._flaky
        if is_fixed or (try_new_tests and self._new_test_fails_before(tests, after, changed)):
            return "fail_to_pass"
        return "no_regressions"

    def _new_test_fails_before(self, tests: Comparison, after: SuiteRun, changed: list[ChangedTest]) -> bool:
        """Return whether a test that the author wrote or edited passes now, and fails on the old code."""
        code = self._code
        if not (code.edited or code.added or (code.settings and self._before(after).outcomes == {})):
            return False
        commit = code.with_old_code()
        if self._git.tree_id(commit) == self._git.tree_id(self._change):  # only tests have changed
            return False
        only = tuple(sorted({*code.test_files, *(test.file for test in changed if test.how == "rewritten")}))
        old = self._run_trial(Trial("old_code", commit, 0, () if "" in only else only))
        if old.stopped or old.could_not_start:
            return False
        if after.outcomes is None or old.outcomes is None:
            return old.exit_status != 0
        passed = after.named("passed") - self._flaky
        if passed & old.named("failed"):
            return True
        # A test that needs new code may keep its whole file from loading.
        if not set(old.unloaded) - set(after.unloaded):
            return False
        known, rewritten = {*tests.before, *tests.renames.values()}, {test.test for test in changed}

        def is_the_authors(test: str) -> bool:
            at = tests.location(test)
            was_run = not (only and at.file) or "" in only or at.file in only
            is_edited = test in tests.before and code.old_test(at) != code.new_test(at)
            return was_run and (test not in known or test in rewritten or is_edited)

        return any(map(is_the_authors, passed - old.outcomes.keys()))


def within(run: SuiteRun, files: tuple[str, ...]) -> SuiteRun:
    """Return a run without the tests that are in other files, since a runner may run more than asked."""
    others = {test for test, at in run.locations.items() if at.name and at.file and at.file not in files}
    if not (files and others and run.outcomes):
        return run
    kept = {test: outcome for test, outcome in run.outcomes.items() if test not in others}
    only_others_failed = run.named("failed") and "failed" not in kept.values()
    status = 0 if only_others_failed and not run.stopped else run.exit_status
    return run.model_copy(update={"outcomes": kept, "exit_status": status})
