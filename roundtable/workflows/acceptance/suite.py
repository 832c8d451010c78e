"""The rules for acceptance tests: which are kept, how a change is judged by them, and how a dispute ends."""

import contextlib
import posixpath
import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from roundtable.checks.model_tests import TestCheck
from roundtable.checks.test_code.syntax import roots
from roundtable.core.errors import SeatFailed, SetUpFailed
from roundtable.core.outages import outage_in
from roundtable.core.text import one_line
from roundtable.patches.secrets import secret_values
from roundtable.symbols.languages import language_of
from roundtable.workflows.acceptance.records import (
    RESULT_STEP,
    THE_USER,
    AcceptanceResult,
    AcceptanceTest,
    Dispute,
)
from roundtable.workflows.acceptance.seats import Seats, dispute_of
from roundtable.workflows.acceptance.trials import Trials


class AcceptanceSuite:
    """The acceptance tests of one part of a pipeline, or of one task of a team."""

    def __init__(self, seats: Seats, trials: Trials, allowed: Collection[str], suffix: str = "") -> None:
        """`allowed` is the user's `allow_test_changes`. `suffix` tells one part's steps from another's."""
        self._seats, self._trials, self._allowed, self._suffix = seats, trials, allowed, suffix
        self._journal, self._requirements = seats.journal, seats.task.requirements
        self._lock = threading.Lock()  # attempts are judged in turn, in one workspace
        self._earlier: Sequence[AcceptanceTest] = ()
        self._frozen: Future[AcceptanceResult]  # made by `being_written`

    @contextlib.contextmanager
    def being_written(self, earlier: Sequence[AcceptanceTest] = ()) -> Iterator[None]:
        """Write and freeze the tests while the block runs. `earlier` are those of the run's earlier parts.

        The block ends only when that has, so that a call which has been paid for is stored.
        """
        self._earlier = earlier
        with ThreadPoolExecutor(1) as pool:
            self._frozen = pool.submit(self._freeze)
            yield

    @property
    def frozen(self) -> AcceptanceResult:
        """The tests before any change. It waits for the writer, and raises what has stopped the run.

        The writer's failure becomes final only here. So if the engineer has failed too, a resume asks both.
        """
        try:
            return self._frozen.result()
        except (SeatFailed, SetUpFailed) as failure:
            if isinstance(failure, SetUpFailed) and outage_in(failure):
                raise
            with self._lock:
                return self._freeze(lack=one_line(str(failure), 600).rstrip("."))

    def judge(self, base: str, change: str, said: str, altered: Collection[str] = ()) -> AcceptanceResult:
        """Run the tests on a change to `base`, and settle the disputes in what its author has `said`.

        `altered` are the files of the project's tests that the change has rewritten or removed.
        """
        frozen = self.frozen
        with self._lock:
            result = frozen.model_copy(update={"requirements": self._requirements})
            try:
                result.tests = [
                    self._still_there(test, change, altered)
                    if test.has_landed
                    else self._judged(test, base, change, said)
                    for test in frozen.tests
                ]
                if result.to_land and not result.problem:
                    self._set_aside_clashes(result, base, change)
            except SetUpFailed as failure:
                if outage_in(failure):
                    raise
                result.obstacle = f"the acceptance tests could not be run: {one_line(str(failure), 600)}"
            self._trials.clear_files()
            return self._record(result)

    def is_disputed_in(self, said: str) -> bool:
        return any(dispute_of(test.path, said) for test in self.frozen.having("frozen"))

    def is_dropped_by_the_user(self, path: str) -> bool:
        """Return whether the user has named this very file. A glob was meant for the project's own tests."""
        return path in map(posixpath.normpath, self._allowed)

    def _freeze(self, lack: str = "") -> AcceptanceResult:
        """Store the tests, once. The writer is not asked if `lack` says why there are no new ones."""

        def freeze() -> AcceptanceResult:
            result = AcceptanceResult(requirements=self._requirements, tests=list(self._earlier), lack=lack)
            if not lack:
                self._add_new_tests(result)
            if result.lack:
                self._journal.note(f"there are no new acceptance tests: {result.lack}", "warning")
            self._trials.clear_files()
            return self._record(result)

        return self._journal.once(
            f"freeze-tests{self._suffix}", None, AcceptanceResult, freeze, shows_settings=False
        )

    def _add_new_tests(self, result: AcceptanceResult) -> None:
        if not (command := self._trials.test_command):
            result.lack = "the project has no test command to run them with"
            return
        taken = {test.path: test.content for test in result.tests if test.status != "dropped"}
        for test in self._seats.write(f"write-tests{self._suffix}", command, list(taken)):
            if ".." not in test.path.split("/"):  # or else it is refused as it was written
                test.path = posixpath.normpath(test.path)
            if taken.get(test.path, test.content) != test.content:
                test = test.now("dropped", "another acceptance test has its path")
            elif secret_values(test.content):
                test = test.now("dropped", "it holds what looks like a secret")
            else:
                test = _kept_or_dropped(test, self._trials.at_the_start(test))
            if test.status == "dropped":
                name = one_line(test.path, 200)
                self._journal.note(f"the acceptance test {name} is dropped: {test.reason}", "warning")
            else:
                taken[test.path] = test.content
            result.tests.append(test)

    def _still_there(self, test: AcceptanceTest, change: str, altered: Collection[str]) -> AcceptanceTest:
        """Return a test that has landed. The project's own suite runs it now, and protects it."""
        if self._file_at(test, change) and self._seats.workspace.source.subfolder + test.path not in altered:
            return test
        return test.now("dropped", "it has been changed or removed since it landed")

    def _file_at(self, test: AcceptanceTest, commit: str) -> bytes | None:
        """Return what a commit has at a test's path, or None if it has no file there."""
        git, path = self._seats.workspace.objects, self._seats.workspace.source.subfolder + test.path
        entry = git.entries(commit, [path]).get(path)
        return next(git.blobs([entry.object_id])) if entry and entry.is_file else None

    def _judged(self, test: AcceptanceTest, base: str, change: str, said: str) -> AcceptanceTest:
        if test.status == "dropped":
            return test
        dispute = self._last_dispute(test)
        if not (dispute and dispute.is_test_wrong):
            test = self._run(test, base, change)
        if test.status == "failed":
            why = dispute_of(test.path, said)
            if self.is_dropped_by_the_user(test.path):
                why = why or (dispute.why if dispute else "")
                dispute = Dispute(why=why, decided_by=THE_USER, is_test_wrong=True)
            elif why:
                dispute = self._seats.decide(test, why)
                dispute.requirements = len(self._requirements)
        if dispute and dispute.is_test_wrong:
            return test.now("dropped", f"{dispute.decided_by} finds it wrong", dispute=dispute)
        is_moot = dispute and not dispute.decided_by and test.status != "failed"
        return test.model_copy(update={"dispute": None if is_moot else dispute})

    def _last_dispute(self, test: AcceptanceTest) -> Dispute | None:
        """Return a test's dispute. To answer an open one, and not drop the test, is to keep it."""
        last = self._journal.stored(RESULT_STEP, AcceptanceResult) or self.frozen
        same = (each for each in last.tests if (each.path, each.content) == (test.path, test.content))
        dispute = next((each.dispute for each in same), None)
        if dispute and not dispute.decided_by and dispute.requirements < len(self._requirements):
            return Dispute(why=dispute.why, decided_by=THE_USER)
        return dispute

    def _run(self, test: AcceptanceTest, base: str, change: str) -> AcceptanceTest:
        if self._file_at(test, base) is not None:
            return test.now("set_aside", "other work has added a file at its path")
        check = self._trials.on_change(test, base, change)
        if check.outcome == "passed":
            replaces = self._file_at(test, change) not in (None, test.content.encode())
            return test.now("passed", check.reason, tests=check.tests, replaces_a_file=replaces)
        if check.outcome in ("hung", "flaky", "wrote_files"):
            return test.now("set_aside", check.reason)
        return test.now("failed", check.reason, output=check.output)

    def _set_aside_clashes(self, result: AcceptanceResult, base: str, change: str) -> None:
        paths = self._trials.clashes(
            list({test.path: test for test in result.to_land}.values()), base, change
        )
        reason = "it passes alone, but the whole suite fails with it"
        result.tests = [
            test.now("set_aside", reason) if test.path in paths and test.status == "passed" else test
            for test in result.tests
        ]

    def _record(self, result: AcceptanceResult) -> AcceptanceResult:
        """Store a result as the newest, which is the one that reports and later parts read."""
        if result == self._journal.stored(RESULT_STEP, AcceptanceResult):
            return result
        number = len(self._journal.attempts(RESULT_STEP))
        return self._journal.once(RESULT_STEP, number, AcceptanceResult, lambda: result, shows_settings=False)


def _kept_or_dropped(test: AcceptanceTest, check: TestCheck) -> AcceptanceTest:
    """Keep a test that fails at the start. One that needs new names may fail by not loading at all."""
    test = test.model_copy(update={"before": check.reason})
    if check.outcome == "unloaded" and _has_a_syntax_error(test):
        return test.now("dropped", "it has a syntax error")
    if check.shows_a_bug or check.is_broken:
        return test
    return test.now("dropped", "it passes without the change" if check.outcome == "passed" else check.reason)


def _has_a_syntax_error(test: AcceptanceTest) -> bool:
    language, source = language_of(test.path), test.content.encode(errors="replace")
    return bool(language and any(root.has_error for root in roots(language, source)))
