"""The pipeline's steps that call no model, and the commits that they pass from one to the next."""

from dataclasses import dataclass
from functools import partial

from roundtable.checks.gate import TestVerdict, judge
from roundtable.checks.shell import Shell
from roundtable.checks.suite import SuiteRun
from roundtable.config.schema import Experiment
from roundtable.core.errors import ConfigError, GitError, RoundtableError
from roundtable.core.text import one_line, plural
from roundtable.executors import executor_for
from roundtable.journal.journal import Journal
from roundtable.workflows.pipeline import delivery
from roundtable.workflows.pipeline.facts import ExperimentResult, Facts
from roundtable.workflows.pipeline.preparation import Commit, choose_start, make_ready
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workspace.branch import changed_files

_BEARS_ON_TESTS = {"test_command", "test_report", "python", "env", "setup_command", "copy_files"}


@dataclass(frozen=True)
class Work:
    """What the engineer made."""

    commit: str
    summary: str


class BuildSteps:
    def __init__(self, spec: PipelineSpec, journal: Journal, facts: Facts) -> None:
        self._spec, self._project, self._journal, self._facts = spec, spec.config.project, journal, facts
        self._workspace, self._git = spec.workspace, spec.workspace.objects
        self._shell = Shell(
            spec.workspace,
            spec.command_env,
            self._project.python,
            spec.redact,
            journal.check,
            spec.sandbox,
            spec.cluster,
        ).with_declared_env(self._project)
        self._changes = 0
        self.baseline: SuiteRun | None = None
        self.base = ""  # where the branch starts
        self.prepared = ""  # the base, with whatever set-up changed
        self.latest = ""  # that, with the engineer's work
        self.deliverable = ""  # the base, with the engineer's work alone

    def warn(self, *warnings: str) -> None:
        for warning in warnings:
            if warning not in self._facts.warnings:
                self._facts.warnings.append(warning)
                self._journal.note(warning, "warning")

    def prepare(self) -> None:
        self.warn(*self._spec.warnings)
        start = choose_start(self._spec, self._journal)
        self._facts.base = self.base = self.prepared = self.latest = self._heed(start)
        if self._project.read_in_place:
            return
        self.prepared = self.latest = self._heed(
            make_ready(self._spec, self._journal, self._shell, self.base)
        )
        if self._spec.config.writes_code:
            # The plan was made on this result, so little may make a resume take it again.
            inputs = [self.prepared, self._project.test_command, self._project.python]
            self.baseline = self._journal.once("baseline", inputs, SuiteRun, self._run_baseline)
            self._facts.baseline = self.baseline.headline
            if self.baseline.stopped:
                self.warn(f"on the starting commit, the test command {self.baseline.stopped}")

    def mend_workspace(self) -> None:
        if not self._project.read_in_place:
            make_ready(self._spec, self._journal, self._shell, self.base)

    def take(self, work: Work) -> None:
        """Make the engineer's work the run's."""
        self._changes += 1
        self._facts.change_summary = summary = (
            f"{self._facts.change_summary}\n\n{work.summary.strip()}".strip()
        )
        # A replay builds the same files under another commit id, so the first id is the one that is kept.
        inputs = [self._changes, self._git.tree_id(work.commit)]
        commit = partial(delivery.commit_change, self._spec, self.base, self.prepared, work.commit, summary)
        change = self._journal.once(delivery.STEP, inputs, delivery.Change, commit)
        self.latest, self.deliverable = change.work, self._heed(change)
        self._facts.files = files = changed_files(self._git, self.base, self.deliverable)
        if not files:
            raise RoundtableError("no change: the engineer left the workspace as it found it")
        subfolder = self._workspace.source.subfolder
        if not any(path.startswith(subfolder) for path in self._git.entries(self.deliverable)):
            raise RoundtableError(f"the engineer deleted every file ({plural(len(files), 'file')})")

    def test(self) -> TestVerdict:
        assert self.baseline
        project, runs = self._project, []
        self._facts.tests = None
        for rerun in range(project.test_retries + 1):
            inputs = [self.latest, project.model_dump(include=_BEARS_ON_TESTS), rerun]
            run = self._journal.once("test", inputs, SuiteRun, self._run_tests)
            if run.stopped and run.timeout_s != project.test_timeout_s:
                run = self._journal.once("test", [inputs, project.test_timeout_s], SuiteRun, self._run_tests)
            runs.append(run)
            if (verdict := judge(project.test_gate, self.baseline, runs)).passed:
                break
        self._facts.tests = verdict
        return verdict

    def sign_off(self) -> None:
        if (options := self._project.git).sign or options.hooks:
            commit = partial(delivery.sign_off, self._spec, self._shell, self.base, self.deliverable)
            self._heed(self._journal.once(delivery.STEP, [self.deliverable, options], Commit, commit))

    def run_experiments(self) -> list[ExperimentResult]:
        for each in self._project.experiments:
            step, work = f"experiment:{each.name}", partial(self._run_experiment, each)
            result = self._journal.once(step, [self.latest, each.command], ExperimentResult, work)
            self._facts.experiments.append(result)
            if result.exit_status != 0:
                self.warn(f"the experiment {each.name} failed: {result.headline}")
        return self._facts.experiments

    def publish(self) -> None:
        """However the run ended, leave its work where the user can find it."""
        self._facts.branch = delivery.publish(self._spec, self._journal, self.base) if self.base else None

    def hand_over(self) -> None:
        """Save unfinished edits and clear what the tests left. What is written there next is the user's."""
        try:
            if self.latest and self._workspace.is_ready:
                with self._workspace.at(self.latest, editing=True):
                    pass
            self._facts.recovered = self._workspace.saved_edits()
        except (GitError, OSError) as error:
            self.warn(f"the workspace could not be tidied: {error}")

    def _heed(self, commit: Commit) -> str:
        self.warn(*commit.warnings)
        return commit.id

    def _run_tests(self) -> SuiteRun:
        return executor_for(self._shell.cluster).test(self._project, self._shell, self.latest, self.prepared)

    def _run_baseline(self) -> SuiteRun:
        if (run := self._run_tests()).could_not_start:
            raise ConfigError(
                f"test_command cannot start ({run.headline}): {one_line(run.output, 600)}\n"
                "Check the command, set `python` to the project's interpreter, or install it in setup_command"
            )
        return run

    def _run_experiment(self, experiment: Experiment) -> ExperimentResult:
        shell, timeout_s = self._shell, self._project.test_timeout_s
        result = executor_for(shell.cluster).run(
            experiment.command, shell, self.latest, self.prepared, timeout_s
        )
        return ExperimentResult(**dict(result), **dict(experiment))
