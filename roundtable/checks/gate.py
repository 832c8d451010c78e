"""The test gate: whether a test run is acceptable, compared with the run on the starting commit."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from roundtable.checks.attention import Attention
from roundtable.checks.evidence import Evidence
from roundtable.checks.suite import SuiteRun
from roundtable.core.text import listing

Gate = Literal["pass", "no_new_failures"]


class TestVerdict(BaseModel):
    """The gate's decision on a commit, with the tests that failed, vanished, were skipped or were flaky."""

    problem: str  # empty if the gate is met
    counts: str
    output: str
    failing: list[str]
    vanished: list[str]
    newly_skipped: list[str]
    flaky: list[str]
    counts_before: str = ""  # of the start, if its tests were run
    evidence: Evidence | None = None
    attention: list[Attention] = []

    @property
    def passed(self) -> bool:
        return not self.problem


def judge(gate: Gate, baseline: SuiteRun, runs: Sequence[SuiteRun]) -> TestVerdict:
    """Decide whether a commit meets the gate.

    `runs` are the test runs of that commit, oldest first. The last decides, and the others reveal flaky
    tests.
    """
    *earlier, last = runs
    problem, vanished = _problem(gate, baseline, last), _vanished(baseline, last)
    flaky = {test for run in earlier for test in run.named("failed")} & last.named("passed")
    return TestVerdict(
        problem=problem,
        counts=last.headline,
        output=last.output,
        failing=sorted(last.named("failed")),
        vanished=vanished,
        newly_skipped=sorted(last.named("skipped") & (baseline.named("passed") | baseline.named("failed"))),
        flaky=sorted(flaky) or (["the test command"] if earlier and not problem else []),
    )


def _problem(gate: Gate, baseline: SuiteRun, run: SuiteRun) -> str:
    """Return why the run does not meet the gate, or an empty string if it does."""
    if run.stopped:
        return f"the test command {run.stopped}"
    failing = run.named("failed")
    if (
        baseline.outcomes
        and not (run.named("passed") or failing)
        and baseline.named("skipped") != {*baseline.outcomes}
    ):
        return "no test ran, though some did on the starting commit"
    if not failing:
        return "" if run.exit_status == 0 else f"tests fail ({run.headline})"
    # Trust the report over exit status 0, which may be that of the last command in a pipeline.
    if gate == "pass" or baseline.outcomes is None:
        return f"tests fail: {listing(sorted(failing), 5)}"
    if new := failing - baseline.named("failed"):
        return f"tests newly fail: {listing(sorted(new), 5)}"
    # Only a complete run shows that nothing new is broken.
    if run.exit_status != baseline.exit_status or re.search(r"!+ (stopping after|Interrupted)", run.output):
        return f"the tests stopped early (exit status {run.exit_status}), so new failures may be hidden"
    return ""


def _vanished(baseline: SuiteRun, run: SuiteRun) -> list[str]:
    """Return the tests that the baseline had and this run does not."""
    if run.stopped:
        return []
    now = (run.outcomes or {}).keys()
    # A module that cannot be imported is reported as one test, under the module's name.
    modules = {test.partition("::")[0] for test in now}
    now_importable = {module[: dot.start()] for module in modules for dot in re.finditer(r"\.|$", module)}
    return sorted((baseline.outcomes or {}).keys() - now - now_importable)
