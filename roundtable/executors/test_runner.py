"""Running a project's set-up, tests and other commands in a workspace, on this machine or on a cluster."""

from collections.abc import Callable, Sequence

from roundtable.checks.model_tests import ModelTest, TestCheck, check_test
from roundtable.checks.shell import CommandResult, Shell
from roundtable.checks.suite import SuiteRun
from roundtable.checks.verdict import Trial
from roundtable.core.errors import SetUpFailed
from roundtable.core.secrets import Redactor
from roundtable.executors import executor_for
from roundtable.executors.environment import TestSetup
from roundtable.executors.set_up import ensure_set_up
from roundtable.workspace.workspace import Workspace

SET_UP_FAILED = "did not run, because setup_command failed"  # a value of `SuiteRun.stopped`


class TestRunner:
    """Runs the project's commands in one workspace. Pipelines, teams and the merge queue all use it."""

    def __init__(
        self, setup: TestSetup, workspace: Workspace, redact: Redactor, check: Callable[[], None]
    ) -> None:
        """Create a runner. `check` is called often while a command runs, and stops it by raising."""
        self._tooling, self._copies = setup.tooling, setup.copies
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

    def set_up(self, base: str) -> tuple[str, list[str]]:
        """Recreate the workspace at `base` and set it up. Return a commit of the result, and any warnings."""
        return self._executor.set_up(self._tooling, self.shell, self._copies, base)

    def ensure_set_up(self, commit: str, *, releases_commits: bool = True) -> str:
        """Return a commit that adds set-up's changes to `commit`. Set-up reruns if its inputs changed."""
        return ensure_set_up(self._tooling, self.shell, self._copies, commit, releases_commits)

    def run_suite(
        self, commit: str, since: str, command: str | None = None, only: Sequence[str] = ()
    ) -> SuiteRun:
        """Run the test command, or `command` in its place. `since` is the commit before the change."""
        tooling = self._tooling.model_copy(update={"test_command": command}) if command else self._tooling
        return self._executor.test(tooling, self.shell, commit, since, only)

    def run_trial(self, trial: Trial, since: str, *, releases_commits: bool = True) -> SuiteRun:
        """Set the workspace up for one of the verdict's test runs, and make that run.

        Raises `SetUpFailed` only for the change itself: it may be what mends the set-up of the other commits.
        """
        try:
            prepared = self.ensure_set_up(trial.commit, releases_commits=releases_commits)
        except SetUpFailed as failure:
            if trial.purpose == "change":
                raise
            return SuiteRun(exit_status=None, stopped=SET_UP_FAILED, output=str(failure))
        return self.run_suite(prepared, since, only=trial.only)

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
        return self._executor.run(self._tooling, self.shell, commit, since, command)
