"""The merge queue's test runs. They share one workspace, which is set up again when a lock file changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from roundtable.checks.baseline import require_usable_baseline
from roundtable.checks.batch_verdict import BatchJudge, Patch, Suspects
from roundtable.checks.imports import bypasses_import_guard
from roundtable.checks.suite import SuiteRun
from roundtable.checks.verdict import TestVerdict, Trial, judge_change
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.executors.set_up import has_same_dependencies
from roundtable.executors.test_runner import TestRunner
from roundtable.journal.journal import fingerprint
from roundtable.landing.repository import LandingRepo
from roundtable.sandbox import require_sandbox
from roundtable_supervisor.clock import awake_time

MAX_CACHED_RUNS = 8
_NO_BASELINE = SuiteRun(exit_status=0, output="")

# The test runs made for one batch and its parts. Each trial has a key of its tree in place of its commit.
Trials = dict[Trial, SuiteRun]


@dataclass
class RecentRuns:
    """The last runs of the whole suite. One landing's result is the next one's baseline."""

    by_tree: dict[str, SuiteRun] = field(default_factory=dict)
    seconds: float = 0.0  # that the latest took

    def add(self, tree: str, run: SuiteRun) -> None:
        self.by_tree[tree] = run
        for oldest in list(self.by_tree)[:-MAX_CACHED_RUNS]:
            del self.by_tree[oldest]


class Tested(NamedTuple):
    """The result of testing one commit."""

    command: str  # empty if the project has no test runner
    verdict: TestVerdict
    tree: str
    exit_status: int | None
    baseline_problem: str = ""  # for a commit with no patch: why no patch could be judged against it


class LandingTests:
    """Tests the commit `after`, which adds some patches or none to `before`, by the root's settings."""

    def __init__(
        self,
        repo: LandingRepo,
        check: Callable[[], None],
        recent: RecentRuns,
        trials: Trials,
        before: str,
        after: str,
        command: str | None = None,
    ) -> None:
        """A `command` is run in place of the project's test command. It must pass, and has no baseline."""
        workspace = repo.workspace
        setup, self._baseline = repo.environment.test_setup.for_change(workspace, before, after)
        if bypasses_import_guard(setup.tooling.test_command):
            problem = "with -I, -E or `env -i` the tests could import the checkout's code; leave that out"
            raise ConfigError(repo.document.message_at(("test_command",), problem))
        if command:
            setup.tooling = setup.tooling.model_copy(update={"test_command": command, "test_gate": "pass"})
            self._baseline, recent = _NO_BASELINE, RecentRuns()
        if setup.tooling.test_command and not setup.cluster:
            require_sandbox(setup.sandbox)
        self._git, self._folder, self._recent = workspace.objects, workspace.source.subfolder, recent
        self._tree = cache(self._git.tree_id)
        self._before, self._after, self._start = before, after, after if command else before
        self._tooling, self._inputs = setup.tooling, setup.inputs(workspace.source.checkout)
        self._repo, self._trials = repo, trials
        trusted = [before] if before == after and not command else []
        self._tests = TestRunner(setup, workspace, repo.redact, check, trusted, is_gate=True)
        self._protects_tests = repo.policy.protect_tests
        self._latest: dict[str, SuiteRun] = {}  # each patched commit's last run of the whole suite
        self._start_cannot_run = False

    def test(self, *, is_by_a_seat: bool, try_new_tests: bool) -> Tested:
        """Run the tests that the verdict needs. Raises `ConfigError` if they start on neither commit."""
        tooling = self._tooling
        if self._trials and Trial("change", self._key(self._after)) in self._trials:
            # A batch has run this tree. If that failed, only a run of its own may send the patch back.
            tooling = tooling.model_copy(update={"test_retries": max(tooling.test_retries, 1)})
        baseline = self._baseline or self._recent.by_tree.get(self._key(self._start))
        # Source code can skip a test too, which only a baseline shows. A team's is seldom missing.
        if not baseline and (is_by_a_seat or (self._protects_tests and self._has_skips())):
            baseline = self._run(Trial("start", self._start))
        verdict = judge_change(
            self._git,
            self._start,
            self._after,
            tooling=tooling,
            folder=self._folder,
            run=self._run,
            baseline=baseline,
            try_new_tests=try_new_tests,
        )
        last, problem = self._latest.get(self._after), ""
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
        return self._tested(verdict, self._after, problem)

    def test_together(
        self, patches: Sequence[Patch], begin: Callable[[int], None]
    ) -> list[Tested] | Suspects:
        """Test as many of the first patches as can share a run. Return the result for each, or the suspects.

        `begin` is first told how many those are. If no other can join the first, there are no results.
        """
        setup, workspace = self._repo.environment.test_setup, self._repo.workspace

        def keeps_the_commands(patch: Patch) -> bool:
            return (
                has_same_dependencies(self._tooling, self._git, patch.before, patch.after)
                and setup.at(workspace, patch.after).tooling == self._tooling
            )

        # With no test runner at the start, there is no run to share.
        patches = [] if self._baseline else list(takewhile(keeps_the_commands, patches))
        if len(patches) < 2:
            return []
        judge = BatchJudge(self._git, patches, tooling=self._tooling, folder=self._folder, run=self._run)
        if (size := judge.size()) < 2:
            return []
        begin(size)
        if isinstance(verdicts := judge.judge(size), Suspects):
            return verdicts
        return [self._tested(verdict, patches[size - 1].after) for verdict in verdicts]

    def _tested(self, verdict: TestVerdict, commit: str, baseline_problem: str = "") -> Tested:
        status = self._latest[commit].exit_status if commit in self._latest else None
        return Tested(self._tooling.test_command, verdict, self._tree(commit), status, baseline_problem)

    def _has_skips(self) -> bool:
        return bool(self._run(Trial("change", self._after)).named("skipped"))

    def _run(self, trial: Trial) -> SuiteRun:
        key = self._key(trial.commit)
        if trial.purpose == "start" and not trial.attempt and key in self._recent.by_tree:
            return self._recent.by_tree[key]
        if not (run := self._trials.get(trial._replace(commit=key))):
            began = awake_time()
            run = self._trials[trial._replace(commit=key)] = self._tests.run_trial(trial, self._before)
            if not trial.only:
                self._recent.seconds = awake_time() - began
        if trial.commit == self._start:
            self._start_cannot_run = run.could_not_start
        if trial.purpose == "change" and not trial.only:
            self._latest[trial.commit] = run
        if trial.purpose in ("start", "change") and not (trial.only or run.stopped or run.could_not_start):
            self._recent.add(key, run)
        return run

    def _key(self, commit: str) -> str:
        return fingerprint(self._tree(commit), self._inputs)
