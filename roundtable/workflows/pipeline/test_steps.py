"""The pipeline's steps that set up the workspace and run the tests."""

import copy
from functools import partial
from typing import Any

from roundtable.checks.baseline import NO_TESTS, baseline_problem, require_usable_baseline
from roundtable.checks.suite import SuiteRun
from roundtable.checks.verdict import TestVerdict, Trial, judge_change
from roundtable.config.schema import Tooling
from roundtable.core.errors import SetUpFailed
from roundtable.core.text import listing
from roundtable.executors.set_up import has_same_dependencies
from roundtable.executors.test_runner import SET_UP_FAILED, TestRunner
from roundtable.journal.journal import Journal, fingerprint
from roundtable.workflows.pipeline.results import Baseline, Commit
from roundtable.workflows.pipeline.spec import PipelineSpec

# If one of these keys changes at a resume, the change is tested again. Stored steps hash this very list.
_TEST_SETTINGS = {"test_command", "test_report", "python", "env", "setup_command", "copy_files"}


class TestSteps:
    """Sets the workspace up at the starting commit, and tests that commit and each change."""

    def __init__(self, spec: PipelineSpec, journal: Journal, tooling: Tooling, base: str) -> None:
        self._spec, self._journal, self._base = spec, journal, base
        self._workspace, self._git = spec.workspace, spec.workspace.objects
        self._start_tooling = self.tooling = tooling
        self._prepared = base
        self.baseline: SuiteRun | None = None  # as the agents are told it; None if the start has no runner
        self.current_baseline = NO_TESTS  # the same, unless a resume has changed a setting of the tests
        self._new_settings: list[str] = []  # the fingerprint of the settings, in that case

    @property
    def runner(self) -> TestRunner:
        return self._runner(self.tooling)

    def in_own_workspace(self, spec: PipelineSpec, journal: Journal) -> "TestSteps":
        """Return these steps for one attempt, with the baseline that they have."""
        own = copy.copy(self)
        own._spec, own._journal, own._workspace = spec, journal, spec.workspace
        return own

    def set_up(self) -> Commit:
        """Set the workspace up, unless it is ready. Return the starting commit with what set-up changed."""

        def set_up() -> Commit:
            prepared, warnings = self._runner(self._start_tooling).set_up(self._base)
            return Commit(id=prepared, warnings=warnings, note="ready")

        inputs = [self._base, self._start_tooling.setup_command, self._spec.test_setup.copies]
        prepared = self._journal.once("workspace", inputs, Commit, set_up)
        if not self._workspace.is_ready:  # the step has finished, but its files are gone or spoiled
            set_up()
        self._prepared = prepared.id
        return prepared

    def run_baseline(self) -> str:
        """Run the tests of the start. Raise `ConfigError` if they are broken, or return a warning or ""."""

        def run() -> Baseline:
            baseline = self.run_trial(Trial("start", self._prepared))
            require_usable_baseline(self.tooling, baseline)  # before it is stored, so a resume runs it again
            return Baseline(**dict(baseline), settings=settings)

        def run_again() -> Baseline:
            self.runner.set_up(self._base)  # with the new settings and copied files
            return run()

        if not self.tooling.test_command:
            return ""
        settings, timeout_s = self._settings(), self.tooling.test_timeout_s
        # The plan depends on this result, so a resume repeats it only if one of these has changed.
        inputs: list[Any] = [self._prepared, self.tooling.test_command, self.tooling.python]
        self.baseline = current = self._journal.once("baseline", inputs, Baseline, run)
        # Under other settings, a test that failed then may pass, and must not count as fixed or be excused.
        self._new_settings = [] if current.settings in ("", settings) else [settings]
        if self._new_settings or (current.stopped and current.timeout_s != timeout_s):
            inputs = [self._prepared, settings, timeout_s if current.stopped else None]
            current = self._journal.once("test:start", inputs, Baseline, run_again, shows_settings=False)
        self.current_baseline = current
        return baseline_problem(self.tooling, current).partition("\n")[0]

    def _settings(self) -> str:
        """Return a fingerprint of what bears on a test's result. The time limit cannot alter one."""
        setup = self._spec.test_setup.model_copy(update={"tooling": self.tooling})
        return fingerprint(setup.inputs(self._workspace.source.checkout) | {"test_timeout_s": None})

    def judge(self, change: str) -> TestVerdict:
        """Return the verdict on a commit that was made on the prepared start."""
        if not self._start_tooling.test_command:  # the change may have brought the first tests
            self.tooling = self._spec.test_setup.at(self._workspace, change).tooling
        verdict = judge_change(
            self._git,
            self._prepared,
            change,
            tooling=self.tooling,
            folder=self._workspace.source.subfolder,
            run=self._step,
            baseline=self._baseline_for(change),
        )
        if verdict.passed and (unmet := self._unmet(verdict)):
            return verdict.model_copy(
                update={"problem": f"these tests must pass: {listing(unmet, 5)}", "evidence": "none"}
            )
        return verdict

    def _unmet(self, verdict: TestVerdict) -> list[str]:
        """Return the failing tests that the task must make pass. The gate excuses them, as old failures."""
        files = given.files if (given := self._spec.given_tests) else []
        places = self.current_baseline.locations
        return [test for test in verdict.failing if test in places and places[test].file in files]

    def _baseline_for(self, change: str) -> SuiteRun:
        """Return the baseline, made again if an earlier release stored it without today's test ids."""
        baseline = self.current_baseline
        if isinstance(baseline, Baseline) and not baseline.settings:
            ids = self._step(Trial("change", change)).locations.keys()
            if ids and ids.isdisjoint(baseline.outcomes or ()):
                self.current_baseline = self._step(Trial("start", self._prepared))
        return self.current_baseline

    def _runner(self, tooling: Tooling) -> TestRunner:
        setup = self._spec.test_setup.model_copy(update={"tooling": tooling})
        return TestRunner(setup, self._workspace, self._spec.redact, self._journal.check)

    def _step(self, trial: Trial) -> SuiteRun:
        settings, timeout_s = self.tooling.model_dump(include=_TEST_SETTINGS), self.tooling.test_timeout_s
        name = "test"
        inputs: list[Any] = [trial.commit, settings, trial.attempt]
        if trial.purpose != "change":  # a replay makes this commit under another id, with the same tree
            name = f"test:{trial.purpose.replace('_', '-')}"
            inputs = [self._git.tree_id(trial.commit), settings, trial.attempt, trial.only]
        inputs += self._new_settings
        is_stored = True

        def run_now() -> SuiteRun:
            nonlocal is_stored
            is_stored = False
            return self.run_trial(trial)

        # A run stored by an earlier release lacks the further test runs, so they say nothing of settings.
        once = partial(self._journal.once, shows_settings=name == "test" and trial.attempt == 0)
        run = once(name, inputs, SuiteRun, run_now)
        while is_stored and run.stopped == SET_UP_FAILED:  # the cause may have passed, as an outage does
            inputs.append("again")
            run = once(name, inputs, SuiteRun, run_now)
        if run.stopped and run.timeout_s != timeout_s:  # it timed out, and the user has changed the limit
            return once(name, [inputs, timeout_s], SuiteRun, run_now)
        return run

    def run_trial(self, trial: Trial) -> SuiteRun:
        """Run the tests at a commit, after a new set-up if it has other dependencies than the workspace."""
        commit, runner = trial.commit, self.runner
        is_set_up = (
            self._workspace.set_up_at == self._base
            and self.tooling.setup_command == self._start_tooling.setup_command
            and has_same_dependencies(self.tooling, self._git, self._prepared, commit)
        )
        try:
            if not is_set_up:
                commit = runner.ensure_set_up(commit, releases_commits=False)
        except SetUpFailed as failure:
            timeout_s = self.tooling.test_timeout_s
            return SuiteRun(exit_status=None, stopped=SET_UP_FAILED, timeout_s=timeout_s, output=str(failure))
        return runner.run_suite(commit, self._prepared, only=trial.only, is_baseline=trial.purpose == "start")
