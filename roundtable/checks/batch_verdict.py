"""The verdict on several patches that are tested together. docs/landing.md states the rules.

A batch never gives a patch a failing verdict, or one with changed tests. It only names the patches that must
be judged alone, by `judge_change`.
"""

import bisect
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from roundtable.checks.changed_tests import Comparison
from roundtable.checks.suite import SuiteRun
from roundtable.checks.suite_attention import about_tests
from roundtable.checks.test_code import TestChanges
from roundtable.checks.verdict import TestVerdict, Trial, judge_change, within
from roundtable.config.schema import Tooling
from roundtable.workspace.git import Git


class Patch(NamedTuple):
    """One patch of a batch."""

    before: str  # the commit with the patches before it
    after: str
    has_tried_new_tests: bool  # its author's tests have been run on the old code already


class Suspects(NamedTuple):
    """Why a batch cannot land as it is."""

    places: Sequence[int]  # of the patches to test alone, counting from 0
    problem: str


class BatchJudge:
    """Tests patches together, each of which was made on the one before.

    `run` must answer a trial that it has made before from memory.
    """

    def __init__(
        self,
        git: Git,
        patches: Sequence[Patch],
        *,
        tooling: Tooling,
        folder: str,
        run: Callable[[Trial], SuiteRun],
    ) -> None:
        self._git, self._patches, self._start = git, patches, patches[0].before
        self._tooling, self._folder, self._run = tooling, folder, run
        self._codes: dict[tuple[str, str], TestChanges] = {}

    def size(self) -> int:
        """Return how many of the first patches one run can judge as strictly as a run for each would."""
        baseline, test_files = self._baseline, set[str]()
        is_excused = self._old_failures and self._tooling.test_gate != "pass" and baseline.named("passed")
        is_failing = baseline.exit_status or self._old_failures
        if baseline.stopped or baseline.stopped_early or (is_failing and not is_excused):
            return 1  # only a patch that mends the suite may land, and no other with it
        for place, patch in enumerate(self._patches):
            code = self._code(patch.before, patch.after)
            needs_whole_runs = baseline.outcomes is None and self._has_untried_tests(patch)
            if code.settings or code.removed() or needs_whole_runs:
                return max(place, 1)
            # The tests that the earlier patches bring are not yet tests of the start, which nothing may bend.
            touched = {*code.edited, *code.added}
            if test_files and (touched & test_files or code.may_affect_other_files):
                return place
            test_files |= touched
        return len(self._patches)

    def judge(self, size: int) -> list[TestVerdict] | Suspects:
        """Test the first `size` patches together, and return a passing verdict for each, or the suspects."""
        whole, after = self._together(size)
        if after.stopped:  # each step of a bisection could wait out the time limit
            return Suspects(range(size), whole.problem)
        new_failures, retries = after.named("failed") - self._old_failures, self._tooling.test_retries
        if whole.problem and (files := _files_of(after, new_failures)):

            def fails(count: int) -> bool:
                return self._fails_again(count, files, new_failures)

            if fails(size):
                return Suspects([first_failing(size, fails)], whole.problem)
            # They may be flaky, or fail only after other tests. Only the whole suite can tell.
            retries = max(retries, 1)
        if whole.problem and retries:
            whole, after = self._together(size, retries)
        if not isinstance(problem := self._verdicts(size, whole, after), str):
            return problem

        def is_in_doubt(count: int) -> bool:
            return isinstance(self._verdicts(count, *self._together(count)), str)

        return Suspects([first_failing(size, is_in_doubt)], problem)

    @cached_property
    def _baseline(self) -> SuiteRun:
        return self._run(Trial("start", self._start))

    @cached_property
    def _old_failures(self) -> set[str]:
        return self._baseline.named("failed")

    def _code(self, before: str, after: str) -> TestChanges:
        if (before, after) not in self._codes:
            known = {at.file for at in self._baseline.locations.values()} - {""}
            code = TestChanges(self._git, before, after, self._folder, self._tooling.test_command, known)
            self._codes[before, after] = code
        return self._codes[before, after]

    def _has_untried_tests(self, patch: Patch) -> bool:
        code = self._code(patch.before, patch.after)
        return bool(code.edited or code.added) and not patch.has_tried_new_tests

    def _together(self, count: int, retries: int = 0) -> tuple[TestVerdict, SuiteRun]:
        """Judge the first `count` patches as one change. Return its verdict and its last run."""
        runs: list[SuiteRun] = []

        def run(trial: Trial) -> SuiteRun:
            result = self._run(trial)
            runs.extend([result] * (trial.purpose == "change"))
            return result

        verdict = judge_change(
            self._git,
            self._start,
            self._patches[count - 1].after,
            tooling=self._tooling.model_copy(update={"test_retries": retries}),
            folder=self._folder,
            run=run,
            baseline=self._baseline,
            try_new_tests=False,
        )
        return verdict, runs[-1]

    def _fails_again(self, count: int, files: Sequence[str], tests: set[str]) -> bool:
        """Run only these files on the first `count` patches, and return whether one of these tests fails."""
        commit = self._patches[count - 1].after
        if not (only := tuple(sorted(self._git.entries(commit, files).keys() & files))):
            return False  # a later patch brings them
        run = self._run(Trial("change", commit, 0, only))
        return bool(run.stopped or tests & run.named("failed"))

    def _verdicts(self, count: int, whole: TestVerdict, after: SuiteRun) -> list[TestVerdict] | str:
        """Return each patch's own verdict, given that of them all, or else why one needs a closer look."""
        if whole.problem:
            return whole.problem
        if whole.changed:
            return whole.changed[0].description
        fixed = self._fixed_by_each(count, after)
        if fixed is None:
            return "a test that one patch fixes fails again with a later one"
        verdicts = []
        for patch, its_fixes in zip(self._patches, fixed, strict=False):
            code, own = self._code(patch.before, patch.after), self._own_verdict(patch)
            if own and (own.problem or own.changed):
                return own.problem or own.changed[0].description
            if patch != self._patches[count - 1] and (hidden := self._hidden_tests(patch, after)):
                return f"{min(hidden)} no longer runs after a later patch"
            flaky = sorted({*whole.flaky, *(own.flaky if own else ())})
            is_shown = bool(its_fixes.difference(flaky) or (own and own.evidence == "fail_to_pass"))
            evidence = "fail_to_pass" if is_shown else "no_regressions"
            its_own = {
                "evidence": "none" if whole.evidence == "none" else evidence,
                "flaky": flaky,
                "attention": about_tests(code, self._baseline, [], flaky),
            }
            verdicts.append(whole.model_copy(update=its_own))
        return verdicts

    def _fixed_by_each(self, count: int, after: SuiteRun) -> list[set[str]] | None:
        """Return the old failures that each patch fixes, or None if a later patch undoes such a fix.

        The files with old failures are run after each patch, as they were at the start.
        """
        if not self._old_failures:
            return [set()] * count
        only = _files_of(self._baseline, self._old_failures)
        before = within(self._baseline, only)

        def fixed_up_to(patch: Patch, run: SuiteRun | None = None) -> set[str]:
            code = self._code(self._start, patch.after)
            run = run or self._run(Trial("old_tests", code.with_old_tests(), 0, only))
            return set(Comparison(code, before, within(run, only)).fixed)

        *earlier, last = self._patches[:count]
        steps, in_the_end = [set[str](), *map(fixed_up_to, earlier)], fixed_up_to(last, after)
        # A test may pass in its file alone and fail in the suite, so compare runs of one kind.
        steps.append(in_the_end if steps[-1] <= in_the_end else fixed_up_to(last))
        if any(was - now for was, now in pairwise(steps)):
            return None
        return [(now - was) & in_the_end for was, now in pairwise(steps)]

    def _own_verdict(self, patch: Patch) -> TestVerdict | None:
        """Run a patch's test files with and without it, unless that has been done before its review."""
        if not self._has_untried_tests(patch):
            return None
        return judge_change(
            self._git,
            patch.before,
            patch.after,
            tooling=self._tooling,
            folder=self._folder,
            run=self._run,
            only_touched=True,
        )

    def _hidden_tests(self, patch: Patch, after: SuiteRun) -> set[str]:
        """Return the tests that pass in a patch's test files, and that later patches skip or remove."""
        code, passed = self._code(patch.before, patch.after), after.named("passed")
        files = tuple(code.test_files)
        reported = {test: at for test, at in after.locations.items() if at.file in files}
        if not (files and any(at.file for at in after.locations.values())):
            return set()
        has_new_skips = (after.named("skipped") - self._baseline.named("skipped")) & reported.keys()
        not_passed = set(code.written()) - {
            code.new_test(reported[test]) for test in passed & reported.keys()
        }
        if not (has_new_skips or not_passed or self._has_untried_tests(patch)):
            return set()
        return within(self._run(Trial("change", patch.after, 0, files)), files).named("passed") - passed


def first_failing(size: int, fails: Callable[[int], bool]) -> int:
    """Return the place of a patch that fails on top of those before it, while those pass without it.

    `fails(count)` tests the first `count` patches. All `size` of them are known to fail.
    """
    return bisect.bisect_left(range(1, size), True, key=fails)


def _files_of(run: SuiteRun, tests: Collection[str]) -> tuple[str, ...]:
    """Return the files of these tests, or nothing if one of them is not known."""
    files = {run.locations[test].file if test in run.locations else "" for test in tests}
    return () if "" in files else tuple(sorted(files))
