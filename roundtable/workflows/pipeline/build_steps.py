"""The pipeline's steps that call no model: the start, commits, checks and experiments."""

import copy
from dataclasses import dataclass
from functools import partial

from roundtable.agents.replies import has_question_mark
from roundtable.checks.file_attention import file_attention
from roundtable.checks.left_out import left_out_attention, still_left_out
from roundtable.checks.signing import commit_as_the_user
from roundtable.config.schema import Experiment, Tooling
from roundtable.core.errors import GitError, InputChanged, RoundtableError
from roundtable.core.text import plural
from roundtable.journal.journal import Journal
from roundtable.workflows.acceptance.suite import AcceptanceSuite
from roundtable.workflows.acceptance.trials import with_tests
from roundtable.workflows.pipeline import delivery
from roundtable.workflows.pipeline.facts import ExperimentResult, Facts
from roundtable.workflows.pipeline.inputs import title_of
from roundtable.workflows.pipeline.part_start import start_of_part, start_on_users_commits
from roundtable.workflows.pipeline.results import Change, Commit, Delivery, PartStart, Start
from roundtable.workflows.pipeline.secret_scan import secrets_added
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workflows.pipeline.test_steps import TestSteps
from roundtable.workflows.pipeline.user_input import UserInput
from roundtable.workspace import unfinished
from roundtable.workspace.branch import changed_files, copy_changes, with_files_of
from roundtable.workspace.start import starting_commit

_START_SETTINGS = ("repo", "base_ref", "include_uncommitted")
_DETECTED_SETTINGS = {"test_command", "setup_command", "python"}


@dataclass(frozen=True)
class Work:
    """What the engineer made in one round."""

    commit: str
    summary: str
    left_out: dict[str, str]  # as in `Outcome`
    declines: bool = False  # it touched no file in this round
    starts_afresh: bool = False  # it is an attempt, which does not build on the change before it
    is_rebased: bool = False  # it is the last round's work, on top of the user's commits


class BuildSteps:
    """Runs the steps that call no model, and keeps the commits that they pass from one to the next."""

    def __init__(self, spec: PipelineSpec, journal: Journal, facts: Facts, user: UserInput) -> None:
        self._spec, self._project, self._journal, self._facts = spec, spec.config.project, journal, facts
        self._workspace, self._git = spec.workspace, spec.workspace.objects
        self._user, self._changes, self._has_change = user, 0, False
        self._earlier_files = {file.path for file in facts.files}
        self._earlier_summary, self._summary = facts.change_summary, ""
        self._left_out: dict[str, str] = {}
        self.newly_left_out: dict[str, str] = {}  # the ignored files that the engineer has not been told of
        self.tests: TestSteps  # made by `prepare`
        self.acceptance: AcceptanceSuite | None = None  # given by `AcceptanceSteps`
        self.start: PartStart | None = None  # chosen by `prepare`
        self.base = ""  # what the change is judged against
        self.without_own_work = ""  # the base, without the work of the run's earlier parts
        self.prepared = ""  # the base, with whatever set-up changed
        self.latest = ""  # `prepared`, with the engineer's work
        self.deliverable = ""  # the base, with the engineer's work alone

    def warn(self, *warnings: str) -> None:
        """Show each new warning to the user, and keep it for the report."""
        for warning in warnings:
            if warning not in self._facts.warnings:
                self._facts.warnings.append(warning)
                self._journal.note(warning, "warning")

    def prepare(self, part: int) -> None:
        """Choose where a part of the run starts, set up the workspace, and run the tests there."""
        if self.start and self.start.part == part:
            return
        self.warn(*self._spec.warnings)
        first = self._start(part)
        self._facts.base = self._id_of(first)
        parent = given.parent if (given := self._spec.given_tests) else first.id
        start = PartStart(id=first.id, part=0, parent=parent, files=first.id)
        if part:
            start = start_of_part(self._workspace, self._journal, self._user, start)
        self._begin_at(start, first)

    def rebase(self) -> bool:
        """Put the change on top of what the user has committed on the branch since the part began, if any.

        Return whether that has made a new change, which must be judged too.
        """
        assert self.start
        if not (self.start.part or self._spec.task):  # a project file's resume leaves such a branch alone
            return False
        start = start_on_users_commits(
            self._workspace, self._journal, self._user, self.start, self.deliverable
        )
        if not start:
            return False
        if start.files == start.parent:  # they have picked the change by hand
            self.start, on_the_branch = start, Delivery(id=start.parent, part=start.part)
            self._journal.once(delivery.STEP, [start.parent], Delivery, lambda: on_the_branch)
            return False
        self._begin_at(start, self._start(start.part))
        self.commit(Work(self.latest, "", {}, is_rebased=True))
        return True

    def _begin_at(self, start: PartStart, first: Start) -> None:
        self.start = start
        self.base = self.prepared = self.latest = self._id_of(start)
        origin, own_files = first.id, self._earlier_files
        if given := self._spec.given_tests:  # they are part of what the run delivers
            origin, own_files = given.parent, {*own_files, *given.files}
        self.without_own_work = with_files_of(self._git, start.id, origin, own_files)
        tooling = self._tooling(first.detected if start.id == first.id else {})
        self.tests = TestSteps(self._spec, self._journal, tooling, self.base)
        self._facts.test_command = self.tests.tooling.test_command
        if self._project.read_in_place:
            return
        self.prepared = self.latest = self._id_of(self.tests.set_up())
        if self._spec.config.writes_code:
            self.warn(*filter(None, [self.tests.run_baseline()]))
            self._facts.baseline = self.tests.current_baseline.headline if self.tests.baseline else "no tests"
        self.latest = self._with_unaccepted_work(start)

    def in_own_workspace(self, spec: PipelineSpec, journal: Journal, facts: Facts) -> "BuildSteps":
        """Return these steps for one attempt, and set its workspace up. Call it before the first change."""
        own = copy.copy(self)
        own._spec, own._journal, own._facts, own._workspace = spec, journal, facts, spec.workspace
        own.tests = self.tests.in_own_workspace(spec, journal)
        own.prepared = own.latest = own.tests.set_up().id
        return own

    def ensure_workspace(self) -> None:
        """Set the workspace up again if it has been removed, or a seat has spoiled it."""
        if not self._project.read_in_place:
            self.tests.set_up()

    @property
    def has_change(self) -> bool:
        return self._has_change

    @property
    def has_later_change(self) -> bool:
        """Whether the run is being replayed, and the engineer has already replaced the latest change."""
        results = (attempt.result for attempt in self._journal.attempts(delivery.STEP))
        changes = [each for each in results if "work" in each and each.get("part", 0) == self._user.part]
        return len(changes) > self._changes and not changes[self._changes].get("is_rebased")

    @property
    def goes_back_unchecked(self) -> bool:
        """Whether checking the latest change would be wasted: it has been replaced, or it lacks files."""
        return self.has_later_change or bool(self.newly_left_out)

    @property
    def has_question(self) -> bool:
        """Whether the engineer has stopped, with a question or a reason why it cannot go on."""
        return bool(self._facts.question)

    @property
    def has_open_dispute(self) -> bool:
        """Whether the user must decide on an acceptance test before the work can go on."""
        return bool(self._facts.acceptance and self._facts.acceptance.question)

    def commit(self, work: Work) -> None:
        """Make the engineer's work the run's change. Raises if it deletes every file."""
        facts, start, tree = self._facts, self.start, self._git.tree_id(work.commit)
        assert start
        self._changes += 1
        if work.starts_afresh:
            self._summary, self._left_out = "", {}
        self._summary = f"{self._summary}\n\n{work.summary.strip()}".strip()
        # A replay builds the same files under another commit id, so the step is known by its tree.
        inputs = [self._changes, tree, *filter(None, [start.part, start.rebases and start.parent])]
        message = title_of(self._user.latest_request) or self._project.objective, self._summary

        def commit() -> Change:
            change = delivery.commit_change(self._spec, start, self.prepared, work.commit, *message)
            change.follows_refused_tests = self._changes > 1 and bool(facts.unaccepted)
            return change.model_copy(update={"is_rebased": work.is_rebased})

        change = self._journal.once(delivery.STEP, inputs, Change, commit)
        self.latest, self.deliverable = change.work, self._id_of(change)
        self._has_change = self._git.tree_id(self.deliverable) != self._git.tree_id(self.base)
        files = changed_files(self._git, self.without_own_work, self.deliverable)
        # If a follow-up changes nothing, what is known of the branch still holds.
        if not (start.part and self._changes == 1 and self.deliverable == self.base):
            facts.begin_change(files, self._user.earlier_attention)
            facts.change_summary = f"{self._earlier_summary}\n\n{self._summary}".strip()
        was_told = self.newly_left_out
        self._record_left_out(work)
        # To leave the change as it is may be the answer to being told of ignored files.
        is_stuck = (work.declines or not self._has_change) and not (was_told or work.left_out)
        has_stopped = is_stuck or (work.declines and not work.left_out and has_question_mark(work.summary))
        if has_stopped and not (self.acceptance and self.acceptance.is_disputed_in(work.summary)):
            facts.record_question(work.summary)
        if files and not self._has_files(self.deliverable):
            raise RoundtableError(f"the engineer deleted every file ({plural(len(files), 'file')})")

    def deletes_every_file(self, work: Work) -> bool:
        return self._has_files(self.base) and not self._has_files(work.commit)

    def _has_files(self, commit: str) -> bool:
        return any(path.startswith(self._workspace.source.subfolder) for path in self._git.entries(commit))

    def check(self) -> bool:
        """Scan and test the latest change. Return whether a validator could accept it as it is."""
        facts = self._facts
        if not self._has_change:
            raise RoundtableError("no change: the engineer left the workspace as it found it")
        facts.secrets = secrets_added(self._spec, self.base, self.deliverable)
        planned = None if self._spec.skips_plan or self._user.part else facts.planned
        facts.add_attention(*file_attention(self._git, self.base, self.deliverable, planned=planned))
        facts.record_tests(tests := self.tests.judge(self.latest), self._project.allow_test_changes)
        if self.acceptance and tests.passed:  # or else a broken change would show its author all of them
            altered = {test.file for test in tests.changed}
            facts.record_acceptance(
                self.acceptance.judge(self.base, self.deliverable, self._summary, altered)
            )
        facts.test_command = self.tests.tooling.test_command
        return not facts.shortfalls()

    def add_acceptance_tests(self) -> None:
        """Put the tests that an accepted change has passed into its commit. Until now, git has none."""
        start, git, result = self.start, self._git, self._facts.acceptance
        if not (start and self.acceptance and result and result.to_land):
            return
        # If the user has picked the change by hand, the tests get a commit of their own.
        change = start.parent if start.rebases == self.deliverable else self.deliverable

        def add() -> Delivery:
            tree = git.tree_id(with_tests(self._workspace, self._journal, change, result.to_land))
            message = git.run("cat-file", "commit", self.deliverable).partition(b"\n\n")[2].decode()
            commit = self._workspace.keep(git.commit(tree, start.parent, message))
            return Delivery(id=commit, part=start.part, note="with the acceptance tests")

        inputs = [change, [test.path for test in result.to_land]]
        self.deliverable = self._journal.once(delivery.STEP, inputs, Delivery, add, shows_settings=False).id
        ours = {file.path for file in self._facts.files + changed_files(git, change, self.deliverable)}
        files = changed_files(git, self.without_own_work, self.deliverable)
        self._facts.files = [file for file in files if file.path in ours]
        self.sign_commit()

    def sign_commit(self) -> None:
        """Make the commit again with the user's git hooks or signature, if the project asks for either."""
        start, options = self.start, self._project.git
        assert start

        def recommit() -> Delivery:
            commit, warnings = commit_as_the_user(
                self.tests.tooling, self.tests.runner.shell, start.parent, self.deliverable
            )
            return Delivery(id=self._workspace.keep(commit), part=start.part, warnings=warnings)

        if (options.sign or options.hooks) and self.deliverable != start.parent:
            self._id_of(self._journal.once(delivery.STEP, [self.deliverable, options], Delivery, recommit))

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
        is_prepared = self.start and self.start.part == self._user.part
        if self.start and is_prepared and (commit := delivery.publish(self._spec, self._journal, self.start)):
            self._facts.branch, self._facts.published = delivery.branch_name(self._spec.run_id), commit

    def tidy_workspace(self) -> None:
        """Save unfinished edits and remove what the tests left, so that any later edit is the user's own."""
        try:
            if self.latest and self._workspace.is_ready:
                with self._workspace.at(self.latest, editing=True):
                    pass
            self._facts.recovered = unfinished.unused(self._workspace)
        except (GitError, OSError) as error:
            self.warn(f"the workspace could not be tidied: {error}")

    def _record_left_out(self, work: Work) -> None:
        known = self._left_out
        self._left_out = still_left_out(self._git, self.deliverable, known | work.left_out)
        self.newly_left_out = {path: kept for path, kept in self._left_out.items() if path not in known}
        self._facts.add_attention(*left_out_attention(self._left_out))

    def _id_of(self, commit: Commit) -> str:
        self.warn(*commit.warnings)
        return commit.id

    def _with_unaccepted_work(self, start: PartStart) -> str:
        """Return the prepared start, with the work of earlier parts that is still to be judged."""
        if start.files == start.id:
            return self.prepared
        if self.prepared == start.id:
            return start.files

        def combine() -> Commit:
            commit = copy_changes(self._git, start.id, start.files, self.prepared, "Earlier work")
            return Commit(id=self._workspace.keep(commit))

        return self._journal.once("earlier-work", [self.prepared, start.files], Commit, combine).id

    def _start(self, part: int) -> Start:
        settings = {key: str(getattr(self._project, key)) for key in _START_SETTINGS}

        def choose() -> Start:
            commit, warnings = starting_commit(self._workspace, self._project)
            detected = self._detect(commit)
            return Start(
                id=self._workspace.keep(commit), warnings=warnings, settings=settings, detected=detected
            )

        self._workspace.initialise()
        start = self._journal.once("start", None, Start, choose)
        if part and delivery.tip_of_branch(self._workspace):  # it starts there, whatever these keys say
            return start
        for key, was in start.settings.items():
            if was != settings[key] and not (key == "repo" and self._has_only_moved(start)):
                raise InputChanged(
                    f"cannot resume: project.{key} was {was} at step start, and is now {settings[key]}. "
                    "Undo the change and resume, or start a new run"
                )
        return start

    def _has_only_moved(self, start: Start) -> bool:
        """Return whether `project.repo` is the run's own project at another path, or a copy of it."""
        old, new = Facts.model_validate(self._journal.run().facts).workspace, self._workspace
        was, now = old.source, new.source
        if not (was.checkout and now.checkout and was.subfolder == now.subfolder and new.keeps(start.id)):
            return False
        # A folder that is not in git has nothing to be known by, so go by what else has changed.
        has_left = not was.checkout.exists() or old.run_folder != new.run_folder
        return bool(now.repository) or has_left or was.checkout == now.checkout

    def _tooling(self, detected: dict[str, str | None]) -> Tooling:
        """Return the user's tooling. Without a test command, it is completed by what the start detected."""
        tooling = self._spec.test_setup.tooling
        if tooling.test_command:
            return tooling
        # Nothing was detected at the start if the user has removed their command since.
        detected = detected or self._detect(self.base)
        return tooling.model_copy(
            update={key: detected[key] for key in detected if not getattr(tooling, key)}
        )

    def _detect(self, commit: str) -> dict[str, str | None]:
        """Return what a commit gives for the settings that the user left out, if the test command is one."""
        given = self._spec.test_setup.tooling
        if given.test_command or not self._spec.config.writes_code:
            return {}
        left_out = {key for key in _DETECTED_SETTINGS if not getattr(given, key)}
        return self._spec.test_setup.at(self._workspace, commit).tooling.model_dump(include=left_out)

    def _run_experiment(self, experiment: Experiment) -> ExperimentResult:
        result = self.tests.runner.run_command(experiment.command, self.latest, self.prepared)
        return ExperimentResult(**dict(result), **dict(experiment))
