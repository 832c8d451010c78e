"""The pipeline's steps that call no model: set-up, commits, tests and experiments."""

from dataclasses import dataclass
from functools import partial

from roundtable.checks.gate import TestVerdict, judge
from roundtable.checks.signing import commit_as_the_user
from roundtable.checks.suite import SuiteRun
from roundtable.config.schema import Experiment
from roundtable.core.errors import ConfigError, GitError, InputChanged, RoundtableError
from roundtable.core.text import one_line, plural
from roundtable.executors.test_runner import TestRunner
from roundtable.journal.journal import Journal
from roundtable.workflows.pipeline import delivery
from roundtable.workflows.pipeline.facts import ExperimentResult, Facts
from roundtable.workflows.pipeline.results import Change, Commit, Start
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workspace.branch import changed_files
from roundtable.workspace.start import starting_commit

# If one of these keys changes at a resume, the change is tested again.
_TEST_SETTINGS = {"test_command", "test_report", "python", "env", "setup_command", "copy_files"}
_START_SETTINGS = ("repo", "base_ref", "include_uncommitted")


@dataclass(frozen=True)
class Work:
    """What the engineer made in one round."""

    commit: str
    summary: str


class BuildSteps:
    """Runs the steps that call no model, and keeps the commits that they pass from one to the next."""

    def __init__(self, spec: PipelineSpec, journal: Journal, facts: Facts) -> None:
        self._spec, self._project, self._journal, self._facts = spec, spec.config.project, journal, facts
        self._workspace, self._git = spec.workspace, spec.workspace.objects
        self._tests = TestRunner(spec.test_setup, spec.workspace, spec.redact, journal.check)
        self._changes = 0
        self.baseline: SuiteRun | None = None
        self.base = ""  # where the branch starts
        self.prepared = ""  # the base, with whatever set-up changed
        self.latest = ""  # `prepared`, with the engineer's work
        self.deliverable = ""  # the base, with the engineer's work alone

    def warn(self, *warnings: str) -> None:
        """Show each new warning to the user, and keep it for the report."""
        for warning in warnings:
            if warning not in self._facts.warnings:
                self._facts.warnings.append(warning)
                self._journal.note(warning, "warning")

    def prepare(self) -> None:
        """Choose the starting commit, set up the workspace, and run the tests before any change."""
        self.warn(*self._spec.warnings)
        self._facts.base = self.base = self.prepared = self.latest = self._id_of(self._start())
        if self._project.read_in_place:
            return
        self.prepared = self.latest = self._id_of(self._set_up())
        if self._spec.config.writes_code:
            # The plan depends on this result, so a resume repeats it only if one of these has changed.
            inputs = [self.prepared, self._project.test_command, self._project.python]
            self.baseline = self._journal.once("baseline", inputs, SuiteRun, self._run_baseline)
            self._facts.baseline = self.baseline.headline
            if self.baseline.stopped:
                self.warn(f"on the starting commit, the test command {self.baseline.stopped}")

    def ensure_workspace(self) -> None:
        """Set the workspace up again if it has been removed, or a seat has spoiled it."""
        if not self._project.read_in_place:
            self._set_up()

    def commit(self, work: Work) -> None:
        """Make the engineer's work the run's change. Raises if it changes nothing or deletes everything."""
        self._changes += 1
        summary = f"{self._facts.change_summary}\n\n{work.summary.strip()}".strip()
        self._facts.change_summary = summary
        # A replay builds the same files under another commit id, so the step is known by its tree.
        inputs = [self._changes, self._git.tree_id(work.commit)]
        commit = partial(delivery.commit_change, self._spec, self.base, self.prepared, work.commit, summary)
        change = self._journal.once(delivery.STEP, inputs, Change, commit)
        self.latest, self.deliverable = change.work, self._id_of(change)
        self._facts.files = files = changed_files(self._git, self.base, self.deliverable)
        if not files:
            raise RoundtableError("no change: the engineer left the workspace as it found it")
        subfolder = self._workspace.source.subfolder
        if not any(path.startswith(subfolder) for path in self._git.entries(self.deliverable)):
            raise RoundtableError(f"the engineer deleted every file ({plural(len(files), 'file')})")

    def test(self) -> TestVerdict:
        """Run the tests on the latest change, and compare them with the baseline."""
        assert self.baseline
        self._facts.tests = None
        against_baseline = partial(judge, self._project.test_gate, self.baseline)
        self._facts.tests, _ = self._tests.judge_with_retries(self._test_step, against_baseline)
        return self._facts.tests

    def sign_commit(self) -> None:
        """Make the commit again with the user's git hooks or signature, if the project asks for either."""

        def recommit() -> Commit:
            commit, warnings = commit_as_the_user(
                self._project, self._tests.shell, self.base, self.deliverable
            )
            return Commit(id=self._workspace.keep(commit), warnings=warnings)

        if (options := self._project.git).sign or options.hooks:
            self.warn(
                *self._journal.once(delivery.STEP, [self.deliverable, options], Commit, recommit).warnings
            )

    def run_experiments(self) -> list[ExperimentResult]:
        for each in self._project.experiments:
            step, work = f"experiment:{each.name}", partial(self._run_experiment, each)
            result = self._journal.once(step, [self.latest, each.command], ExperimentResult, work)
            self._facts.experiments.append(result)
            if result.exit_status != 0:
                self.warn(f"the experiment {each.name} failed: {result.headline}")
        return self._facts.experiments

    def publish(self) -> None:
        """Put the run's work on its branch. This is done whether or not the run succeeded."""
        self._facts.branch = delivery.publish(self._spec, self._journal, self.base) if self.base else None

    def tidy_workspace(self) -> None:
        """Save unfinished edits and remove what the tests left, so that any later edit is the user's own."""
        try:
            if self.latest and self._workspace.is_ready:
                with self._workspace.at(self.latest, editing=True):
                    pass
            self._facts.recovered = self._workspace.saved_edits()
        except (GitError, OSError) as error:
            self.warn(f"the workspace could not be tidied: {error}")

    def _id_of(self, commit: Commit) -> str:
        self.warn(*commit.warnings)
        return commit.id

    def _start(self) -> Start:
        settings = {key: str(getattr(self._project, key)) for key in _START_SETTINGS}

        def choose() -> Start:
            commit, warnings = starting_commit(self._workspace, self._project)
            return Start(id=self._workspace.keep(commit), warnings=warnings, settings=settings)

        self._workspace.initialise()
        start = self._journal.once("start", None, Start, choose)
        for key, was in start.settings.items():
            if was != settings[key]:
                raise InputChanged(
                    f"cannot resume: project.{key} was {was} at step start, and is now {settings[key]}. "
                    "Undo the change and resume, or start a new run"
                )
        return start

    def _set_up(self) -> Commit:
        def set_up() -> Commit:
            prepared, warnings = self._tests.set_up(self.base)
            return Commit(id=prepared, warnings=warnings, note="ready")

        inputs = [self.base, self._project.setup_command, self._spec.test_setup.copies]
        prepared = self._journal.once("workspace", inputs, Commit, set_up)
        if not self._workspace.is_ready:  # the step has finished, but its files are gone or spoiled
            set_up()
        return prepared

    def _test_step(self, retry: int) -> SuiteRun:
        timeout_s = self._project.test_timeout_s
        inputs = [self.latest, self._project.model_dump(include=_TEST_SETTINGS), retry]
        run = self._journal.once("test", inputs, SuiteRun, self._run_tests)
        if run.stopped and run.timeout_s != timeout_s:  # it timed out, and the user has changed the limit
            return self._journal.once("test", [inputs, timeout_s], SuiteRun, self._run_tests)
        return run

    def _run_tests(self) -> SuiteRun:
        return self._tests.run_suite(self.latest, self.prepared)

    def _run_baseline(self) -> SuiteRun:
        if (run := self._run_tests()).could_not_start:
            raise ConfigError(
                f"test_command cannot start ({run.headline}): {one_line(run.output, 600)}\n"
                "Check the command, set `python` to the project's interpreter, or install it in setup_command"
            )
        return run

    def _run_experiment(self, experiment: Experiment) -> ExperimentResult:
        result = self._tests.run_command(experiment.command, self.latest, self.prepared)
        return ExperimentResult(**dict(result), **dict(experiment))
