"""The merge queue's test runs. They share one workspace, which is set up again when a lock file changes."""

from collections.abc import Callable
from typing import NamedTuple

from roundtable.checks.baseline import require_usable_baseline
from roundtable.checks.imports import bypasses_import_guard
from roundtable.checks.suite import SuiteRun
from roundtable.checks.verdict import TestVerdict, Trial, judge_change
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.executors.test_runner import TestRunner
from roundtable.journal.journal import fingerprint
from roundtable.landing.repository import LandingRepo
from roundtable.sandbox import require_sandbox

MAX_CACHED_RUNS = 8
_NO_BASELINE = SuiteRun(exit_status=0, output="")


class Tested(NamedTuple):
    """The result of testing one commit."""

    command: str  # empty if the project has no test runner
    verdict: TestVerdict
    exit_status: int | None
    baseline_problem: str  # for a commit with no patch: why no patch could be judged against it


class LandingTests:
    """Tests the commit `after`, which adds a patch or nothing to `before`, by the root's settings."""

    def __init__(
        self,
        repo: LandingRepo,
        check: Callable[[], None],
        known: dict[str, SuiteRun],
        before: str,
        after: str,
        command: str | None = None,
    ) -> None:
        """`known` caches recent test runs by tree, as one landing's result is the next one's baseline.

        A `command` is run in place of the project's test command. It must pass, and has no baseline.
        """
        workspace = repo.workspace
        setup, self._baseline = repo.environment.test_setup.for_change(workspace, before, after)
        if bypasses_import_guard(setup.tooling.test_command):
            problem = "with -I, -E or `env -i` the tests could import the checkout's code; leave that out"
            raise ConfigError(repo.document.message_at(("test_command",), problem))
        if command:
            setup.tooling = setup.tooling.model_copy(update={"test_command": command, "test_gate": "pass"})
            self._baseline, known = _NO_BASELINE, {}
        if setup.tooling.test_command and not setup.cluster:
            require_sandbox(setup.sandbox)
        self._git, self._folder, self._known = workspace.objects, workspace.source.subfolder, known
        self._before, self._after, self._start = before, after, after if command else before
        self._tooling, self._inputs = setup.tooling, setup.inputs(workspace.source.checkout)
        trusted = [before] if before == after and not command else []
        self._tests = TestRunner(setup, workspace, repo.redact, check, trusted, is_gate=True)
        self._protects_tests = repo.policy.protect_tests
        self._last: SuiteRun | None = None  # of `after`
        self._start_cannot_run = False

    def test(self, *, is_by_a_seat: bool, try_new_tests: bool) -> Tested:
        """Run the tests that the verdict needs. Raises `ConfigError` if they start on neither commit."""
        baseline = self._baseline or self._known.get(self._key(self._start))
        # Source code can skip a test too, which only a baseline shows. A team's is seldom missing.
        if not baseline and (is_by_a_seat or (self._protects_tests and self._has_skips())):
            baseline = self._run(Trial("start", self._start))
        verdict = judge_change(
            self._git,
            self._start,
            self._after,
            tooling=self._tooling,
            folder=self._folder,
            run=self._run,
            baseline=baseline,
            try_new_tests=try_new_tests,
        )
        last, problem = self._last, ""
        if (
            last
            and last.could_not_start
            and self._start_cannot_run
            and not self._tooling.allow_broken_baseline
        ):
            fix = "Check test_command in config.yaml, set `python`, or install it in setup_command"
            raise ConfigError(
                f"the tests cannot start ({last.headline}): {one_line(last.output, 600)}. {fix}"
            )
        if last and self._start == self._after:
            try:
                require_usable_baseline(self._tooling, last)
            except ConfigError as error:
                problem = str(error)
        return Tested(self._tooling.test_command, verdict, last.exit_status if last else None, problem)

    def _has_skips(self) -> bool:
        return bool(self._run(Trial("change", self._after)).named("skipped"))

    def _run(self, trial: Trial) -> SuiteRun:
        if self._last and trial == Trial("change", self._after):
            return self._last
        key = self._key(trial.commit)
        if trial.purpose == "start" and not trial.attempt and key in self._known:
            return self._known[key]
        run = self._tests.run_trial(trial, self._before)
        if trial.commit == self._start:
            self._start_cannot_run = run.could_not_start
        if trial.purpose == "change":
            self._last = run
        if trial.purpose in ("start", "change") and not (trial.only or run.stopped or run.could_not_start):
            self._known[key] = run
            for oldest in list(self._known)[:-MAX_CACHED_RUNS]:
                del self._known[oldest]
        return run

    def _key(self, commit: str) -> str:
        return fingerprint(self._git.tree_id(commit), self._inputs)
