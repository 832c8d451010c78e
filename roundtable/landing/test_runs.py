"""The one workspace where the table's tests run. It is set up once, and again when a lock file changes."""

from collections.abc import Callable

from roundtable.checks.gate import TestVerdict, judge
from roundtable.checks.imports import bypasses_import_guard
from roundtable.checks.shell import Shell
from roundtable.checks.suite import SuiteRun, writes_junit_report
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.executors import executor_for
from roundtable.executors.set_up import ensure_set_up
from roundtable.journal.journal import fingerprint
from roundtable.landing.repository import LandingRepo
from roundtable.sandbox import require_sandbox

_NO_BASELINE = SuiteRun(exit_status=0, output="")
_BEARS_ON_TESTS = {
    "test_command",
    "test_report",
    "test_timeout_s",
    "python",
    "env",
    "setup_command",
    "sandbox",
}


class LandingTests:
    def __init__(self, site: LandingRepo, check: Callable[[], None], known: dict[str, SuiteRun]) -> None:
        """`known` holds the latest runs, by tree: one landing's result is the next one's baseline."""
        self._site, self._workspace, self._git, self._known = (
            site,
            site.workspace,
            site.workspace.objects,
            known,
        )
        self._shell = Shell(
            site.workspace,
            site.command_env,
            site.config.python,
            site.redact,
            check,
            site.sandbox,
            site.cluster,
        ).with_declared_env(site.config)
        if not site.cluster:
            require_sandbox(site.sandbox)
        if bypasses_import_guard(site.config.test_command):
            problem = "with -I, -E or `env -i` the tests could import the checkout's code; leave that out"
            raise ConfigError(site.document.message_at(("test_command",), problem))

    def test(self, commit: str, before: str, command: str | None = None) -> tuple[TestVerdict, SuiteRun]:
        runs = []
        for _ in range(self._site.config.test_retries + 1):
            runs.append(self._run(commit, before, command))
            if (
                verdict := judge("pass", _NO_BASELINE, runs) if command else self._judge(runs, before)
            ).passed:
                break
        return verdict, runs[-1]

    def _judge(self, runs: list[SuiteRun], before: str) -> TestVerdict:
        """The baseline is run only if it could change the verdict."""
        config, run = self._site.config, runs[-1]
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
        tooling = self._site.config.model_copy(update={"test_command": command} if command else {})
        ready = ensure_set_up(tooling, self._shell, self._site.copies, commit)
        run = executor_for(self._shell.cluster).test(tooling, self._shell, ready, before)
        if not command and not run.stopped:
            self._known[self._key(commit)] = run
            for oldest in list(self._known)[:-8]:
                del self._known[oldest]
        return run

    def _key(self, commit: str) -> str:
        return fingerprint(self._git.tree_id(commit), self._site.config.model_dump(include=_BEARS_ON_TESTS))
