"""Running a project's set-up, tests and other commands in a workspace, on this machine or on a cluster."""

import contextlib
from collections.abc import Callable, Collection, Sequence

from roundtable.checks.model_tests import ModelTest, TestCheck, check_test
from roundtable.checks.shell import CommandResult, Shell
from roundtable.checks.suite import SuiteRun
from roundtable.checks.verdict import Trial
from roundtable.core.errors import SetUpFailed
from roundtable.core.secrets import Redactor
from roundtable.executors import executor_for
from roundtable.executors.dependency_guard import DependencyGuard
from roundtable.executors.environment import TestSetup
from roundtable.executors.set_up import ensure_set_up, set_up_start
from roundtable.executors.shared_set_up import Sharing
from roundtable.sandbox.job_caches import BUILD_CACHES
from roundtable.workspace.workspace import Workspace

SET_UP_FAILED = "did not run, because setup_command failed"  # a value of `SuiteRun.stopped`


class TestRunner:
    """Runs the project's commands in one workspace. Pipelines, teams and the merge queue all use it."""

    def __init__(
        self,
        setup: TestSetup,
        workspace: Workspace,
        redact: Redactor,
        check: Callable[[], None],
        trusted: Collection[str] = (),
        *,
        is_gate: bool = False,
    ) -> None:
        """Create a runner. `check` is called often while a command runs, and stops it by raising.

        The `trusted` commits hold no seat's unlanded work, so other workspaces may copy their set-up. A
        workspace that `is_gate` tests the work of every seat, so its installed packages are watched.
        """
        self._tooling, self._copies, self._trusted = setup.tooling, setup.copies, trusted
        self._executor = executor_for(setup.cluster)
        self.shell = Shell(
            workspace=workspace,
            env=setup.env,
            python=setup.tooling.python,
            redact=redact,
            check=check,
            sandbox=setup.sandbox,
            cluster=setup.cluster,
        ).with_declared_env(setup.tooling)
        self._sharing = Sharing.of(setup.tooling, self.shell, setup.copies)
        self._guard = (
            DependencyGuard(workspace, self._sharing.folder.path) if is_gate and self._sharing else None
        )

    def set_up(self, start: str) -> tuple[str, list[str]]:
        """Recreate the workspace at a trusted commit, set up. Return a commit of that, and any warnings."""
        return set_up_start(self._tooling, self.shell, self._copies, start)

    def try_set_up(self, commit: str) -> None:
        """Run the set-up command with no copy or cache to help it. Raises `SetUpFailed`."""
        set_up_start(
            self._tooling.model_copy(update={"share_setup": False}), self.shell, self._copies, commit
        )

    def ensure_set_up(
        self, commit: str, *, releases_commits: bool = True, rather_at: str | None = None
    ) -> str:
        """Return a commit that adds set-up's changes to `commit`. Set-up reruns if its inputs changed."""
        is_trusted = commit in self._trusted
        return ensure_set_up(
            self._tooling, self.shell, self._copies, commit, releases_commits, is_trusted, rather_at
        )

    def run_suite(
        self,
        commit: str,
        since: str,
        command: str | None = None,
        only: Sequence[str] = (),
        *,
        is_baseline: bool = False,
    ) -> SuiteRun:
        """Run the test command, or `command` in its place. `since` is the commit before the change.

        The first run that `is_baseline`, with no seat's work in it, fills the build caches for later runs.
        """
        tooling = self._tooling.model_copy(update={"test_command": command}) if command else self._tooling
        with self._with_build_caches(is_baseline=is_baseline) as shell:
            return self._executor.test(tooling, shell, commit, since, only)

    def run_trial(self, trial: Trial, since: str, *, releases_commits: bool = True) -> SuiteRun:
        """Set the workspace up for one of the verdict's test runs, and make that run.

        Raises `SetUpFailed` only for the change itself: it may be what mends the set-up of the other commits.
        """
        is_baseline = trial.commit in self._trusted
        if self._guard:
            self._guard.check()
        rather_at = since if self._guard else None  # later patches are tested with the same set-up
        try:
            prepared = self.ensure_set_up(
                trial.commit, releases_commits=releases_commits, rather_at=rather_at
            )
        except SetUpFailed as failure:
            if trial.purpose == "change":
                raise
            return SuiteRun(exit_status=None, stopped=SET_UP_FAILED, output=str(failure))
        if self._guard:
            self._guard.record()
        run = self.run_suite(prepared, since, only=trial.only, is_baseline=is_baseline)
        if self._guard and is_baseline:
            self._guard.after_baseline()
        return run

    def check_test(self, test: ModelTest, commit: str, since: str) -> TestCheck:
        """Add a model's test to a commit, run it, and say what happened. Raises `SetUpFailed`."""
        if not self._tooling.test_command:
            return TestCheck(outcome="not_run", reason="no test command was found, so set test_command")
        prepared = self.ensure_set_up(commit, releases_commits=False)
        check = check_test(
            test,
            prepared,
            self.shell,
            self._tooling.test_command,
            lambda at, only: self.run_suite(at, since, only=only),
        )
        if check.outcome in ("wrote_files", "hung"):
            self.shell.workspace.mark_ready(False)  # only a new set-up restores ignored files
        return check

    def run_command(self, command: str, commit: str, since: str) -> CommandResult:
        """Run a shell command at `commit`, such as an experiment, within the tests' time limit."""
        with self._with_build_caches(is_baseline=False) as shell:
            return self._executor.run(self._tooling, shell, commit, since, command)

    def _with_build_caches(self, *, is_baseline: bool) -> contextlib.AbstractContextManager[Shell]:
        if not (sharing := self._sharing):
            return contextlib.nullcontext(self.shell)
        return sharing.with_caches(BUILD_CACHES, keeps=is_baseline and sharing.folder.claim_first_baseline())
