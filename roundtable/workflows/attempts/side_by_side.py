"""Making several attempts at one change at the same time, and choosing the best."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations

from roundtable.checks.suite import SuiteRun
from roundtable.checks.verdict import Trial
from roundtable.core.errors import Halted, InputChanged, Interrupted, RoundtableError, SeatFailed, StoreError
from roundtable.core.outages import outage_in
from roundtable.core.text import one_line
from roundtable.journal.journal import Journal
from roundtable.providers.turn import Turn
from roundtable.workflows.attempts import workspaces
from roundtable.workflows.attempts.cross_tests import CrossResult, CrossTests
from roundtable.workflows.attempts.judge import Judge, Pick
from roundtable.workflows.attempts.lineup import Lineup, without_waiting
from roundtable.workflows.attempts.records import CHOICE_STEP, RESULTS_STEP, Candidate, Choice, Results
from roundtable.workspace.branch import changed_files
from roundtable.workspace.workspace import Workspace

NO_CHANGE = "it changed nothing"
BEST_ON_TESTS = "it did best on the other attempts' tests"


class NoAttemptAnswered(RoundtableError):
    """No attempt gave a usable answer. Nothing is stored, so a resume asks them all again."""

    code = "seat_failed"


class SideBySide(ABC):
    """The attempts at one change. A pipeline and a team each say how one is made, and how tests are run."""

    journal: Journal
    lineup: Lineup
    workspace: Workspace  # the seat's own
    base: str  # the commit that every attempt starts from
    test_command: str
    judge: Judge | None
    ref_names: tuple[str, ...]  # see `keep_as_ref`

    @abstractmethod
    def make(self, journal: Journal, workspace: Workspace, templates: list[Turn]) -> Candidate:
        """Have one model write the change in this workspace, and check it. It runs on a thread of its own."""

    @abstractmethod
    def run_tests(self, trial: Trial) -> SuiteRun:
        """Run the tests at a commit that was made on `base`."""

    def choose(self) -> Choice:
        """Make the attempts, and return them from the best to the worst. Raises `NoAttemptAnswered`."""
        if choice := self.journal.stored(CHOICE_STEP, Choice):
            return choice
        candidates = (self.journal.stored(RESULTS_STEP, Results) or self._make_all()).candidates
        self._cross_test([each for each in candidates if not each.problem])
        candidates.sort(key=_rank)
        best, reason = self._best_of(candidates)
        choice = Choice(candidates=[best, *(each for each in candidates if each is not best)], reason=reason)
        return self.journal.once(CHOICE_STEP, None, Choice, lambda: choice, shows_settings=False)

    def _make_all(self) -> Results:
        """Make every attempt. An error that ends the run is raised once the other attempts have ended."""
        attempts = self.lineup.attempts
        with ThreadPoolExecutor(len(attempts)) as pool:
            made = [pool.submit(self._make_one, *each) for each in enumerate(attempts, start=1)]
        results = Results(candidates=[each.result() for each in made])
        if not any(each.commit for each in results.candidates):
            reasons = "".join(f"\n  attempt {each.number}: {each.problem}" for each in results.candidates)
            raise NoAttemptAnswered(f"no attempt gave a usable answer:{reasons}")
        return self.journal.once(RESULTS_STEP, None, Results, lambda: results, shows_settings=False)

    def _make_one(self, number: int, templates: list[Turn]) -> Candidate:
        workspace = workspaces.for_attempt(self.workspace, number)
        workspace.run_folder.mkdir(parents=True, exist_ok=True)
        workspace.initialise()
        own = [workspaces.with_own_home(without_waiting(turn), workspace) for turn in templates]
        try:
            candidate = self.make(self.journal.within(f"attempt-{number}"), workspace, own)
        except RoundtableError as error:
            self.journal.check()
            if _ends_the_run(error):
                raise
            candidate = Candidate(problem=error.reasons if isinstance(error, SeatFailed) else str(error))
            self.journal.note(f"attempt {number} has failed: {one_line(candidate.problem, 600)}", "warning")
        candidate.number, candidate.provider, candidate.model = number, own[0].provider_name, own[0].model
        if commit := candidate.commit and self.workspace.keep(candidate.commit):
            candidate.base, candidate.files = self.base, changed_files(workspace.objects, self.base, commit)
            if candidate.files and not candidate.has_secret:
                candidate.ref = workspaces.keep_as_ref(workspace, commit, *self.ref_names, str(number))
        return candidate

    def _cross_test(self, survivors: list[Candidate]) -> None:
        """Run each survivor against the new tests of each other one, and record the failures."""
        cross = CrossTests(self.workspace, self.base, self.test_command, self.run_tests)
        with_tests = {each.number for each in survivors if cross.test_files(each)}
        for code, tests in permutations(survivors, 2):
            if tests.number in with_tests:
                step, run = (
                    f"attempt-{code.number}/tests-of-{tests.number}",
                    partial(cross.failures, code, tests),
                )
                if failed := self.journal.once(step, None, CrossResult, run, shows_settings=False).failed:
                    code.failed_tests[tests.number] = failed

    def _best_of(self, ranked: list[Candidate]) -> tuple[Candidate, str]:
        """Return the best attempt, and why it is."""
        survivors = [each for each in ranked if not each.problem]
        if not survivors:
            return ranked[0], "no attempt passed, and this one came closest"
        if len(survivors) == 1:
            return survivors[0], "it is the only one that passed"
        first, *others = tied = _best_on_trusted_tests(survivors)
        if not others:
            return first, BEST_ON_TESTS
        git = self.workspace.objects
        different = list({git.tree_id(str(each.commit)): each for each in reversed(tied)}.values())
        if len(different) == 1:
            return first, "the best attempts made the same change"
        pick = self._ask_the_judge(different)
        # A failing test outweighs the judge's taste, unless the judge finds that test wrong.
        if pick and (len(pick.best.failed_tests) == len(first.failed_tests) or pick.finds_tests_wrong):
            return pick.best, f"the judge chose it: {pick.why}"
        if pick or len(first.failed_tests) < len(others[0].failed_tests):
            return first, BEST_ON_TESTS
        return first, "no judge broke the tie, so the smallest change with the best evidence was taken"

    def _ask_the_judge(self, tied: list[Candidate]) -> Pick | None:
        if not self.judge:
            return None
        try:
            return self.judge.choose(self.journal, self.workspace.objects, self.base, tied, self.lineup.turns)
        except (SeatFailed, Halted) as error:
            if _ends_the_run(error):
                raise
            self.journal.note(f"the judge chose no attempt: {one_line(str(error), 600)}", "warning")
            return None


def _best_on_trusted_tests(survivors: list[Candidate]) -> list[Candidate]:
    """Return those that fail the trusted tests of the fewest others.

    An attempt's tests are trusted if a second survivor passes them. Otherwise they may be what is wrong.
    """
    trusted = {
        tests.number for code, tests in permutations(survivors, 2) if tests.number not in code.failed_tests
    }
    failures = {each.number: len(trusted & each.failed_tests.keys()) for each in survivors}
    return [each for each in survivors if failures[each.number] == min(failures.values())]


def _rank(candidate: Candidate) -> tuple[int, ...]:
    """Return a key that sorts the survivors first, and then the others by how close they came."""
    tests = candidate.tests
    if candidate.problem:
        has_finished = tests and (tests.passed or tests.failing)  # not so after a timeout or a crash
        failing = len(tests.failing) if tests else 0
        return 1, not candidate.commit, not candidate.files, not has_finished, failing
    is_shown = tests and tests.evidence == "fail_to_pass"
    return 0, len(candidate.failed_tests), bool(tests and tests.changed), not is_shown, candidate.lines


def _ends_the_run(error: RoundtableError) -> bool:
    """Return whether an error is the whole run's, and not that of one model."""
    if isinstance(error, Halted):
        return not error.cap.startswith(("usage_limit", "per_provider."))
    outage = outage_in(error)
    return isinstance(error, StoreError | Interrupted | InputChanged) or bool(
        outage and outage.is_of_the_machine
    )
