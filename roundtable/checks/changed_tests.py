"""Finding the tests of the start that a change has removed, skipped or rewritten, by comparing test runs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from roundtable.checks.suite import Location, Outcome, SuiteRun
from roundtable.checks.test_code import Definition, TestChanges
from roundtable.core.text import clip, listing

SUITE = "suite"  # the id of the whole suite, where the runner reports no single tests
MAX_QUOTED_TESTS = 50
MAX_QUOTED_CHARS = 4000
_UNKNOWN = Location("", "")

How = Literal["vanished", "skipped", "rewritten"]
_PHRASES: dict[How, tuple[str, str]] = {  # of one test, and of several
    "vanished": ("no longer runs", "no longer run"),
    "skipped": ("is now skipped", "are now skipped"),
    "rewritten": (
        "passes only with the change's own test files",
        "pass only with the change's own test files",
    ),
}


class ChangedTest(BaseModel):
    """A test of the start that has vanished, is newly skipped, or passes only with the new test files."""

    test: str  # its id at the start
    file: str = ""  # from the top of the repository; empty if it is not known
    name: str = ""
    how: How
    failed_before: bool
    old: str = ""  # its text; empty if that was not found, or past `MAX_QUOTED_TESTS`
    new: str = ""
    moved_to: str = ""  # the id of a new test with this name and another body, if this one has vanished
    touched: list[str] = []  # the test files and test settings that the change touched
    folder: str = ""  # the project's subfolder, from which the user's globs start

    @property
    def description(self) -> str:
        moved = f" (an edited test of that name is at {self.moved_to})" if self.moved_to else ""
        return f"{self.test} {_PHRASES[self.how][0]}{moved}"


def describe(tests: Sequence[ChangedTest]) -> str:
    """Return what has happened to some tests, with one phrase for those that changed in the same way."""
    phrases = []
    for how, (_, of_several) in _PHRASES.items():
        if len(group := [test for test in tests if test.how == how]) > 1:
            phrases.append(f"{listing((test.test for test in group), 10)} {of_several}")
        elif group:
            phrases.append(group[0].description)
    return "; ".join(phrases)


class Comparison:
    """Compares the outcome of each test of the start in up to three runs.

    `before` ran on the start and `after` on the change. `control` ran the start's tests on the change's code,
    and is None if that was not needed.
    """

    def __init__(
        self, code: TestChanges, before: SuiteRun, after: SuiteRun, control: SuiteRun | None = None
    ) -> None:
        self._code, self._before_run, self._after_run, self._control_run = code, before, after, control
        self._has_ids = before.outcomes is not None or bool(control and control.outcomes)
        self._locations = after.locations | (control.locations if control else {}) | before.locations
        self.before = self._tests_of_the_start(before, after, control)
        self.renames = self._renames(after, code.new_test)
        self.after = self._by_old_id(after, self.renames)
        self._control = self._by_old_id(control, self._renames(control, code.old_test)) if control else None

    @property
    def vanished(self) -> list[str]:
        return sorted(self.before.keys() - self.after.keys())

    @property
    def newly_skipped(self) -> list[str]:
        return sorted(test for test in self.before if self._how(test) == "skipped")

    @property
    def fixed(self) -> list[str]:
        """The tests that failed at the start and pass now, with their old text too where that was run."""
        failed = (test for test, outcome in self.before.items() if outcome == "failed")
        return [test for test in failed if self.after.get(test) == "passed" and not self._how(test)]

    def location(self, test: str) -> Location:
        return self._locations.get(test, _UNKNOWN)

    def changed(self) -> list[ChangedTest]:
        """Return the changed tests, those that failed at the start first."""
        found = {test: how for test in self.before if (how := self._how(test))}
        # Renaming a function can keep an old test file from loading. That changes only the tests that use it.
        bystanders = {test for test, how in found.items() if how == "rewritten" and self._only_unloaded(test)}
        in_edited_files = {test for test in found if self.location(test).file in self._code.edited}
        suspects = found.keys() - bystanders or in_edited_files or found
        tests = sorted(suspects, key=lambda test: (self.before[test] != "failed", test))
        changed = [self._record(test, found[test], at < MAX_QUOTED_TESTS) for at, test in enumerate(tests)]
        if "rewritten" not in found.values() and self._unreported_test_fails():
            changed.append(self._record(SUITE, "rewritten", is_quoted=False))
        return changed

    def _unreported_test_fails(self) -> bool:
        """Return whether the control fails in a part of the command that reports no single tests.

        That may also be a threshold of coverage, which the control misses for want of the author's tests.
        """
        control, code = self._control_run, self._code
        if not (self._has_ids and self.before and control and self._after_run.exit_status == 0):
            return False
        if control.exit_status == 0 or control.named("failed"):
            return False
        reported = {at.file for at in self._locations.values()}
        could_be_coverage = bool(code.added or reported.intersection(code.edited))
        return not could_be_coverage or bool(set(code.edited).intersection(code.test_files) - reported)

    def _how(self, test: str) -> How | None:
        if test not in self.after:
            return "vanished"
        if self.before[test] == "skipped":
            return None
        if self.after[test] == "skipped":
            return "skipped"
        if self.after[test] == "passed" and self._control is not None:
            return None if self._control.get(test) == "passed" else "rewritten"
        return None

    def _only_unloaded(self, test: str) -> bool:
        """Return whether a test passed at the start, has the same text, and could not load in the control."""
        run, at = self._control_run, self.location(test)
        if not run or self.before[test] != "passed" or test in (run.outcomes or {}) or not run.unloaded:
            return False
        old, new = self._code.old_test(at), self._code.new_test(at)
        return bool(old and new and old.body == new.body)

    def _record(self, test: str, how: How, is_quoted: bool) -> ChangedTest:
        code, at, start = self._code, self.location(test), self._before_run
        # Where other tests have ids, `SUITE` stands for those that have none.
        suite_failed = start.exit_status != 0 and not start.named("failed")
        record = ChangedTest(
            test=test,
            file=at.file,
            name=at.name,
            how=how,
            failed_before=self.before[test] == "failed" if test in self.before else suite_failed,
            moved_to=self._namesake(test) if how == "vanished" else "",
            touched=sorted({*code.edited, *code.settings} or code.added),
            folder=code.folder,
        )
        if is_quoted and at.name:
            now_at = self.location(record.moved_to or self.renames.get(test, test))
            old, new = code.old_test(at), code.new_test(now_at)
            record.old, record.new = (clip(it.text, MAX_QUOTED_CHARS) if it else "" for it in (old, new))
        return record

    def _namesake(self, test: str) -> str:
        """Return the one new test that passes and has this test's name in another file, or else ""."""
        at = self.location(test)
        found = [new for new in self._new_by_name.get(at.name, ()) if self.location(new).file != at.file]
        return found[0] if at.name and len(found) == 1 else ""

    @cached_property
    def _new_by_name(self) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for test in self.after.keys() - self.before.keys() - set(self.renames.values()):
            if self.after[test] == "passed":
                groups[self.location(test).name].append(test)
        return groups

    def _outcomes(self, run: SuiteRun) -> dict[str, Outcome]:
        if self._has_ids:
            return run.outcomes or {}
        return {SUITE: "passed" if run.exit_status == 0 and not run.named("failed") else "failed"}

    def _tests_of_the_start(
        self, before: SuiteRun, after: SuiteRun, control: SuiteRun | None
    ) -> dict[str, Outcome]:
        """Return each test's outcome at the start. Those in a file that could not load count as failed."""
        tests, later = dict(self._outcomes(before)), self._outcomes(control or after)
        if not self._has_ids:
            return tests
        # A file that could not load stands as one test, until a run shows the tests that it holds.
        loadable = (set(before.unloaded) | _modules_of(later)) & tests.keys() - later.keys()
        if loadable or before.outcomes is None or before.stopped_early:
            seen = set() if before.stopped_early else {self.location(t).file for t in tests.keys() - loadable}
            for test in later.keys() - tests.keys():
                if self.location(test).file not in seen - {""} and later[test] != "skipped":
                    tests[test] = "failed"
        return {test: outcome for test, outcome in tests.items() if test not in loadable}

    def _renames(self, run: SuiteRun, definition: Callable[[Location], Definition | None]) -> dict[str, str]:
        """Map each test of the start that `run` has under a new id, with the same body, to that id."""
        now = self._outcomes(run)
        if not (gone := self.before.keys() - now.keys()):
            return {}
        new = self._by_body(now.keys() - self.before.keys(), definition)
        return {
            old_id: new_id
            for body, old_ids in self._by_body(gone, self._code.old_test).items()
            for old_id, new_id in zip(old_ids, new.get(body, ()), strict=False)
        }

    def _by_body(
        self, tests: Iterable[str], definition: Callable[[Location], Definition | None]
    ) -> dict[str, list[str]]:
        """Group tests by their body, or by their name where that is not found. Parameters share a body."""
        groups = defaultdict(list)
        for test in sorted(tests):
            if (at := self.location(test)).name:
                groups[found.body if (found := definition(at)) else at.name].append(test)
        return groups

    def _by_old_id(self, run: SuiteRun, renames: dict[str, str]) -> dict[str, Outcome]:
        outcomes = self._outcomes(run)
        return outcomes | {old: outcomes[new] for old, new in renames.items()}


def _modules_of(tests: Iterable[str]) -> set[str]:
    """Return the modules that these ids are in. A JUnit report gives an unloaded module's name as its id."""
    classes = {test.partition("::")[0] for test in tests if "::" in test}
    return {name[: dot.start()] for name in classes for dot in re.finditer(r"\.|$", name)}
