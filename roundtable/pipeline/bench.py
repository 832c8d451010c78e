"""The pipeline's steps that call no model: the workspace, the tests and the branch."""

import shutil
from dataclasses import dataclass
from functools import partial

from roundtable.checks.gate import TestVerdict, judge
from roundtable.checks.shell import Shell
from roundtable.checks.suite import SuiteRun, run_suite
from roundtable.config.schema import Experiment
from roundtable.errors import ConfigError, InputChanged, RoundtableError
from roundtable.journal.journal import Journal, StepResult
from roundtable.pipeline.facts import ExperimentResult, Facts
from roundtable.pipeline.spec import RunSpec
from roundtable.text import clip, listing, one_line, plural
from roundtable.workspace import branch
from roundtable.workspace.start import starting_commit


@dataclass(frozen=True)
class Work:
    """What the engineer made."""

    commit: str
    summary: str


class Commit(StepResult):
    id: str
    warnings: list[str] = []
    note: str = ""

    @property
    def headline(self) -> str:
        return self.note or self.id[:10]


class Start(Commit):
    settings: dict[str, str]


class Change(Commit):
    work: str


class Bench:
    def __init__(self, spec: RunSpec, journal: Journal, facts: Facts) -> None:
        self._spec, self._project, self._journal, self._facts = spec, spec.config.project, journal, facts
        self._workspace, self._git = spec.workspace, spec.workspace.objects
        self._shell = Shell(spec.command_env, self._project.python, journal.redact, journal.check)
        self.baseline: SuiteRun | None = None
        self.changes = 0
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
        self._workspace.initialise()
        self._facts.base = self.base = self.prepared = self.latest = self._start()
        if self._project.read_in_place:
            return
        inputs = [self.base, self._project.setup_command, self._spec.copies]
        prepared = self._journal.once("workspace", inputs, Commit, self._set_up)
        if not self._workspace.is_ready:  # cleaned away, or cut off in being rebuilt
            self._set_up()
        self.warn(*prepared.warnings)
        self.prepared = self.latest = prepared.id
        if self._spec.config.writes_code:
            self.baseline = self._journal.once("baseline", self._test_inputs(), SuiteRun, self._run_baseline)
            self._facts.baseline = self.baseline.headline
            if self.baseline.stopped:
                self.warn(f"on the starting commit, the test command {self.baseline.stopped}")

    def take(self, work: Work) -> None:
        """Make the engineer's work the run's."""
        self.changes += 1
        self._facts.change_summary = f"{self._facts.change_summary}\n\n{work.summary.strip()}".strip()
        # A replay builds the same files under another commit id, so the first id is the one that is kept.
        inputs = [self.changes, self._git.tree_id(work.commit)]
        made = self._journal.once("commit", inputs, Change, partial(self._transplant, work))
        self.latest, self.deliverable = made.work, made.id
        self._facts.files = branch.changed_files(self._git, self.base, self.deliverable)
        if not self._facts.files:
            raise RoundtableError("no change: the engineer left the workspace as it found it")
        subfolder = self._workspace.source.subfolder
        if not any(path.startswith(subfolder) for path in self._git.entries(self.deliverable)):
            raise RoundtableError(
                f"the engineer deleted every file ({plural(len(self._facts.files), 'file')})"
            )

    def test(self) -> TestVerdict:
        assert self.baseline
        runs: list[SuiteRun] = []
        self._facts.tests = None
        for rerun in range(self._project.test_retries + 1):
            runs.append(self._journal.once("test", [self._test_inputs(), rerun], SuiteRun, self._run_tests))
            verdict = judge(self._project.test_gate, self.baseline, runs)
            if verdict.passed:
                break
        self._facts.tests = verdict
        return verdict

    def sign_off(self) -> None:
        if (options := self._project.git).sign or options.hooks:
            final = self._journal.once(
                "commit", [self.deliverable, options], Commit, self._commit_as_the_user
            )
            self.warn(*final.warnings)

    def run_experiments(self) -> list[ExperimentResult]:
        for each in self._project.experiments:
            step, work = f"experiment:{each.name}", partial(self._run_experiment, each)
            result = self._journal.once(step, [self.latest, each.command], ExperimentResult, work)
            self._facts.experiments.append(result)
            if result.exit_status != 0:
                self.warn(f"the experiment {each.name} failed: {result.headline}")
        return self._facts.experiments

    def hand_over(self) -> None:
        """However the run ended, leave its work where the user can find it."""
        self._facts.recovered = self._workspace.rescue()
        if self.latest and self._workspace.is_ready:
            with self._workspace.at(self.latest):
                pass  # clears what the tests left
        made = [attempt.result["id"] for attempt in self._journal.attempts("commit") if attempt.result]
        if made and self.base and made[-1] != self.base:
            name = f"roundtable/{self._spec.run_id}"
            branch.publish(self._git, name, made[-1], ours=made)
            self._facts.branch = name

    def _start(self) -> str:
        project = self._project
        settings = {key: str(getattr(project, key)) for key in ("repo", "base_ref", "include_uncommitted")}

        def choose() -> Start:
            commit, warnings = starting_commit(self._workspace, project)
            return Start(id=commit, warnings=warnings, settings=settings)

        start = self._journal.once("start", None, Start, choose)
        for key, was in start.settings.items():
            if was != settings[key]:
                raise InputChanged(
                    f"cannot resume: project.{key} was {was} at step start, and is now {settings[key]}. "
                    "Undo the change and resume, or start a new run"
                )
        self.warn(*start.warnings)
        return start.id

    def _set_up(self) -> Commit:
        workspace, command = self._workspace, self._project.setup_command
        warnings = workspace.create(self.base)
        with workspace.at(self.base) as tree:
            if tracked := sorted(self._git.entries(self.base).keys() & self._spec.copies):
                warnings.append(
                    f"copy_files names files that git tracks; they stay as committed: {listing(tracked)}"
                )
            for name in sorted(set(self._spec.copies) - set(tracked)):
                self._copy(name)
            tree.reset()  # a copied folder may hold tracked files
            if (
                command
                and (result := self._shell.run(command, tree, self._project.setup_timeout_s)).exit_status != 0
            ):
                raise ConfigError(
                    f"setup_command failed ({result.headline}):\n{clip(result.output, 3000)}".strip()
                )
            prepared = tree.snapshot("Set-up")
        workspace.mark_ready()
        return Commit(id=prepared, warnings=warnings, note="ready")

    def _copy(self, name: str) -> None:
        assert self._workspace.source.checkout
        original, copy = self._workspace.source.checkout / name, self._workspace.path / name
        if not copy.resolve().is_relative_to(self._workspace.path):
            return  # a tracked symlink already leads there
        copy.parent.mkdir(parents=True, exist_ok=True)
        if original.is_dir():
            shutil.copytree(original, copy, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(original, copy)

    def _test_inputs(self) -> list[str | None]:
        return [self.latest, self._project.test_command, self._project.python]

    def _run_tests(self) -> SuiteRun:
        with self._workspace.at(self.latest) as tree:
            return run_suite(self._project, self._shell, tree)

    def _run_baseline(self) -> SuiteRun:
        if (run := self._run_tests()).could_not_start:
            raise ConfigError(
                f"test_command cannot start ({run.headline}): {one_line(run.output, 600)}\n"
                "Check the command, set `python` to the project's interpreter, or install it in setup_command"
            )
        return run

    def _run_experiment(self, experiment: Experiment) -> ExperimentResult:
        with self._workspace.at(self.latest) as tree:
            env = self._shell.workspace_imports(tree)
            result = self._shell.run(experiment.command, tree, self._project.test_timeout_s, env)
        return ExperimentResult(**dict(result), **dict(experiment))

    def _transplant(self, work: Work) -> Change:
        subject, body = one_line(self._project.objective, 72), clip(self._facts.change_summary, 4000)
        message = self._journal.redact(f"{subject}\n\n{body}\n\nRoundtable-Run: {self._spec.run_id}\n")
        commit = branch.transplant(self._git, self.prepared, work.commit, self.base, message)
        self._workspace.settle()
        return Change(
            id=commit, work=work.commit, note=branch.tally(branch.changed_files(self._git, self.base, commit))
        )

    def _commit_as_the_user(self) -> Commit:
        options, plain = self._project.git, self.deliverable
        hooks = "" if options.hooks else "-c core.hooksPath=/dev/null"
        command = f"git {hooks} commit --quiet {'-S' if options.sign else '--no-gpg-sign'} -C {plain}"
        with self._workspace.at(plain) as tree:
            tree.git.run("update-ref", "--no-deref", "HEAD", self.base)
            result = self._shell.run(
                command, tree, self._project.test_timeout_s, tree.git.with_identity().env
            )
            made = tree.git.commit_id("HEAD")
        if result.exit_status != 0 or not made:
            problem = f"failed ({one_line(result.output) or result.headline})"
        elif self._git.tree_id(made) != self._git.tree_id(plain):
            problem = "changed files after they were tested"
        else:
            return Commit(id=made)
        return Commit(
            id=plain, warnings=[f"your git hooks or signing {problem}; the branch has a plain commit"]
        )
