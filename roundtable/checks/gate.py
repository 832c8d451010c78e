"""The test gate: whether a test run is acceptable, compared with the run on the starting commit."""

from typing import Literal

from roundtable.checks.changed_tests import Comparison
from roundtable.checks.suite import SuiteRun
from roundtable.checks.test_code import TestChanges
from roundtable.core.text import listing

Gate = Literal["pass", "no_new_failures", "auto"]  # `auto` also accepts a start where no test passes
PYTEST_NO_TESTS = 5


def gate_problem(gate: Gate, before: SuiteRun, after: SuiteRun, tests: Comparison, code: TestChanges) -> str:
    """Return why the change's run `after` does not meet the gate, or an empty string if it does."""
    if after.stopped:
        return f"the test command {after.stopped}"
    # Trust the report over exit status 0, which may be that of the last command in a pipeline.
    if failing := after.named("failed"):
        if gate == "pass" or not before.named("passed"):
            return f"tests fail: {listing(sorted(failing), 5)}"
        return _new_failures(before, after, tests, code)
    lost = sorted(test for test, outcome in (before.outcomes or {}).items() if outcome != "skipped")
    # Tests that the change has removed or skipped are left to the rules for changed tests.
    was_edited_out = after.outcomes is not None and (code.edited or code.settings)
    if lost and not after.named("passed") and not was_edited_out:
        return f"no test ran, though these did on the starting commit: {listing(lost, 5)}"
    # With no tests to run, or only skipped files, pytest's exit status is 5. That of jest and vitest is 1.
    without_tests = (PYTEST_NO_TESTS, before.exit_status if before.outcomes == {} else 0)
    ran_none = after.outcomes is not None and not after.named("passed")
    if after.exit_status == 0 or (ran_none and after.exit_status in without_tests):
        return ""
    missing = f"; these did not run: {listing(lost, 5)}" if lost and not after.outcomes else ""
    return f"tests fail ({after.headline}){missing}"


def _new_failures(before: SuiteRun, after: SuiteRun, tests: Comparison, code: TestChanges) -> str:
    """Return a problem unless the run is complete, and each failing test also failed at the start."""
    old = {tests.renames.get(test, test) for test in before.named("failed")}
    if new := after.named("failed") - old:
        return f"tests newly fail: {listing(sorted(new), 5)}"
    if after.exit_status != before.exit_status or after.stopped_early:
        return f"the tests stopped early (exit status {after.exit_status}), so new failures may be hidden"
    # Some reporters leave out a file that cannot be loaded, and the old failure explains the exit status.
    reported = {at.file for at in after.locations.values()}
    broken = [
        test
        for test in tests.vanished
        if (not (code.edited or code.settings))
        or ((file := tests.location(test).file) in code.test_files and file not in reported)
    ]
    return f"tests are missing from the report of a failing run: {listing(broken, 5)}" if broken else ""
