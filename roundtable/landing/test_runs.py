"""The merge queue's test runs. They share one workspace, which is set up again when a lock file changes."""

from collections.abc import Callable
from functools import partial

from roundtable.checks.gate import TestVerdict, judge
from roundtable.checks.imports import bypasses_import_guard
from roundtable.checks.suite import SuiteRun, writes_junit_report
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.executors.test_runner import TestRunner
from roundtable.journal.journal import fingerprint
from roundtable.landing.repository import LandingRepo
from roundtable.sandbox import require_sandbox

MAX_CACHED_RUNS = 8
_NO_BASELINE = SuiteRun(exit_status=0, output="")
_TEST_SETTINGS = {
    "test_command",
    "test_report",
    "test_timeout_s",
    "python",
    "env",
    "setup_command",
    "sandbox",
}


class LandingTests:
    """Runs the tests for the merge queue, and judges them by the root's `test_gate`."""

    def __init__(self, repo: LandingRepo, check: Callable[[], None], known: dict[str, SuiteRun]) -> None:
        """`known` caches recent test runs by tree, as one landing's result is the next one's baseline."""
        self._config, self._git, self._known = repo.config, repo.workspace.objects, known
        setup = repo.environment.test_setup
        self._tests = TestRunner(setup, repo.workspace, repo.redact, check)
        if not setup.cluster:
            require_sandbox(setup.sandbox)
        if bypasses_import_guard(repo.config.test_command):
            problem = "with -I, -E or `env -i` the tests could import the checkout's code; leave that out"
            raise ConfigError(repo.document.message_at(("test_command",), problem))

    def test(self, commit: str, before: str, command: str | None = None) -> tuple[TestVerdict, SuiteRun]:
        """Test `commit`, which adds a patch to `before`, and return the verdict and the run.

        With `command`, run that in place of the project's test command. It must pass, and has no baseline.
        """
        judge_runs = partial(judge, "pass", _NO_BASELINE) if command else partial(self._judge, before=before)
        return self._tests.judge_with_retries(lambda _: self._run(commit, before, command), judge_runs)

    def _judge(self, runs: list[SuiteRun], before: str) -> TestVerdict:
        """Compare the runs with the baseline, the tests of `before`, run only if they could matter."""
        config, run = self._config, runs[-1]
        if run.could_not_start:
            fix = "Check test_command in config.yaml, set `python`, or install it in setup_command"
            raise ConfigError(f"the tests cannot start ({run.headline}): {one_line(run.output, 600)}. {fix}")
        is_clean = run.exit_status == 0 and run.named("passed") and not run.named("failed")
        baseline = self._known.get(self._key(before))
        if not baseline and not is_clean and writes_junit_report(config):
            baseline = self._run(before, before, None)
        verdict = judge(config.test_gate, baseline or _NO_BASELINE, runs)
        has_no_tests = (
            baseline and run.outcomes == baseline.outcomes == {} and run.exit_status == baseline.exit_status
        )
        if has_no_tests and config.test_gate == "no_new_failures":
            verdict.problem = ""
        return verdict

    def _run(self, commit: str, before: str, command: str | None) -> SuiteRun:
        run = self._tests.run_suite(self._tests.ensure_set_up(commit), before, command)
        if not command and not run.stopped:
            self._known[self._key(commit)] = run
            for oldest in list(self._known)[:-MAX_CACHED_RUNS]:
                del self._known[oldest]
        return run

    def _key(self, commit: str) -> str:
        return fingerprint(self._git.tree_id(commit), self._config.model_dump(include=_TEST_SETTINGS))
