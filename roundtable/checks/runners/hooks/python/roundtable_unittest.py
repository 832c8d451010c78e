"""Records each test that unittest's runner runs. Django's `manage.py test` uses that runner too."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

HOOKS = Path(__file__).parents[1]


def record_runs_of(runner_class: Any) -> None:
    """Make `unittest.TextTestRunner` write a result file for each run."""
    run, make_result = runner_class.run, runner_class._makeResult

    def make_recording_result(runner: Any) -> Any:
        result = make_result(runner)
        start_test, result.roundtable_tests = result.startTest, []

        def record_and_start(test: Any) -> None:
            result.roundtable_tests.append(describe(test, "passed"))
            start_test(test)

        result.startTest = record_and_start
        return result

    def run_and_record(runner: Any, suite: Any) -> Any:
        if os.environ.get("ROUNDTABLE_IN_RUNNER") == str(HOOKS):  # a test runs it
            return run(runner, suite)
        path = HOOKS / "results" / f"{time.time_ns()}-{os.getpid()}.unittest.json"
        path.write_text(json.dumps({"stopped_early": True}))
        os.environ["ROUNDTABLE_IN_RUNNER"] = str(HOOKS)
        try:
            result = run(runner, suite)
        finally:
            os.environ.pop("ROUNDTABLE_IN_RUNNER", None)
        if hasattr(result, "roundtable_tests"):
            path.write_text(json.dumps({"tests": tests_of(result), "stopped_early": result.shouldStop}))
        else:  # a subclass makes its own kind of result
            path.unlink()
        return result

    runner_class.run, runner_class._makeResult = run_and_record, make_recording_result


def tests_of(result: Any) -> list[dict[str, str]]:
    """Return each test that started as passed, and again with any worse outcome that it had."""
    # One skipped subtest leaves the others to pass.
    skipped = [test for test, _ in result.skipped + result.expectedFailures if not hasattr(test, "test_case")]
    return [
        *result.roundtable_tests,
        *(describe(test, "skipped") for test in skipped),
        *(describe(test, "failed", error) for test, error in result.errors + result.failures),
        *(describe(test, "failed", "unexpected success") for test in result.unexpectedSuccesses),
    ]


def describe(test: Any, outcome: str, traceback: str = "") -> dict[str, str]:
    test = getattr(test, "test_case", test)  # a subtest counts toward its test
    group, _, name = test.id().rpartition(".")
    fixture = re.fullmatch(r"\w+ \((.*)\)", test.id())  # such as `setUpClass (tests.Sums)`
    file = getattr(sys.modules.get(group.rpartition(".")[0]), "__file__", None) or ""
    if group.startswith("unittest.loader."):  # a module that could not be imported
        group, name, file = test._testMethodName, "", ""
    elif fixture:
        group, name, file = fixture.group(1), "", ""
    errors = re.findall(r"^\w[\w.]*(?:Error|Exception)\b.*", traceback, re.MULTILINE) or [traceback]
    fields = {
        "group": group,
        "name": name,
        "file": file and str(Path(file).absolute()),
        "error": errors[-1][:2000],
        "trace": f"{errors[-1][:2000]}\n{traceback[-6000:]}".strip(),
    }
    # A name or a message may hold half of a surrogate pair, which is not valid in UTF-8.
    return {
        "outcome": outcome,
        **{key: text.encode(errors="replace").decode() for key, text in fields.items()},
    }
