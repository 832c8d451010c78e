"""Running the test command, and reading each test's outcome from its JUnit report."""

import os
import re
import shlex
import xml.etree.ElementTree as ElementTree
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from roundtable.checks.shell import CommandResult, Shell
from roundtable.config.schema import Tooling
from roundtable.workspace.sanitize import remove_tree
from roundtable.workspace.tree import WorkingTree

MAX_REPORT_BYTES = 64 * 2**20

Outcome = Literal["passed", "skipped", "failed"]
_BY_SEVERITY: tuple[Outcome, ...] = ("passed", "skipped", "failed")
_PYTEST_SUMMARY = re.compile(r"^[= ]*(\d+ \w.*) in [\d.]+s", re.MULTILINE)
_CANNOT_START = re.compile(
    r"^\S.*: No module named [\w.]+$|: error: unrecognized arguments|can't open file", re.M
)


class Location(NamedTuple):
    """Where a test is written."""

    file: str  # from the top of the repository; empty if it is not known
    name: str  # as in the source: a function's name or the innermost title, without parameters or subtests


class SuiteRun(CommandResult):
    """The result of one run of the test command."""

    outcomes: dict[str, Outcome] | None = None  # by test id, where there is a report
    locations: dict[str, Location] = {}  # by test id, where it is known
    # The failed ids in `outcomes` that stand for a whole file or package, which could not be loaded or built.
    unloaded: list[str] = []
    stopped_early: bool = False  # a runner ended before it had run all of its tests
    first_error: str = ""  # one line about the first failure

    @property
    def counts(self) -> str:
        """A summary such as "1 failed, 9 passed", from the report or else from pytest's output."""
        if self.outcomes is None:
            return "".join(_PYTEST_SUMMARY.findall(self.output)[-1:])
        tally = Counter(self.outcomes.values())
        parts = [
            f"{tally[outcome]} {outcome}" for outcome in ("failed", "passed", "skipped") if tally[outcome]
        ]
        return ", ".join(parts) or "no tests ran"

    @property
    def headline(self) -> str:
        return self.stopped or self.counts or super().headline

    @property
    def failure_output(self) -> str:
        """The output if the command failed, and otherwise an empty string."""
        return "" if self.exit_status == 0 else self.output

    @property
    def could_not_start(self) -> bool:
        """Whether the command failed before any test ran, for example because the runner is missing."""
        if self.exit_status in (0, None) or self.outcomes:
            return False
        return self.exit_status in (126, 127) or bool(_CANNOT_START.search(self.output[:2000]))

    def named(self, outcome: Outcome) -> set[str]:
        """Return the ids of the tests that had this outcome."""
        return {test for test, its in (self.outcomes or {}).items() if its == outcome}


def writes_junit_report(project: Tooling) -> bool:
    """Return whether the tests give a JUnit report: one is configured, or the runner is pytest."""
    return bool(project.test_report or re.search(r"\bpy\.?test\b", project.test_command))


def run_suite(
    project: Tooling, shell: Shell, tree: WorkingTree, since: str, only: Sequence[str] = ()
) -> SuiteRun:
    """Run the test command in the worktree, and return its result with each test's outcome."""
    shell, env, reports = shell.with_declared_env(project), {}, shell.workspace.run_folder / "test-report"
    top, report = reports, reports / "junit.xml"
    if project.test_report:
        top, report = tree.git.cwd, tree.folder / project.test_report
    elif writes_junit_report(project):
        ours = f"--junitxml={shlex.quote(str(report))} --continue-on-collection-errors"
        env["PYTEST_ADDOPTS"] = f"{shell.variables.get('PYTEST_ADDOPTS', '')} {ours}"

    def is_safe_to_access(path: Path) -> bool:
        """Return whether we may read or delete the path. A sandboxed test could link it to any file."""
        return shell.sandbox.is_host or Path(os.path.realpath(path)).is_relative_to(top.resolve())

    def clear() -> None:
        if is_safe_to_access(report.parent):
            remove_tree(report)
        remove_tree(reports)

    clear()
    reports.mkdir()
    try:
        result = shell.run_guarded(project.test_command, tree, since, project.test_timeout_s, env, (reports,))
        outcomes = read_junit(report) if is_safe_to_access(report) else None
        modules = {file.removesuffix(".py").replace("/", "."): file for file in tree.git.records("ls-files")}
        locations = {
            test: Location(file, test.partition("::")[2].partition("[")[0])
            for test in outcomes or {}
            for module, file in modules.items()
            if re.match(rf"{re.escape(module)}($|[.:])", test)
        }
        return SuiteRun(
            **dict(result),
            outcomes=outcomes,
            locations=locations,
            unloaded=[
                test
                for test, at in locations.items()
                if not at.name and outcomes and outcomes[test] == "failed"
            ],
            stopped_early=bool(re.search(r"!+ (stopping after|Interrupted)", result.output)),
        )
    finally:
        clear()  # the report holds the tests' output, unredacted


def read_junit(report: Path) -> dict[str, Outcome] | None:
    """Return each test's outcome from a JUnit XML file, or None if the file is missing or unusable.

    A test that is listed several times gets its worst outcome.
    """
    try:
        if not report.is_file() or report.stat().st_size > MAX_REPORT_BYTES:
            return None
        root = ElementTree.parse(report).getroot()
    except (ElementTree.ParseError, LookupError, ValueError, OSError):
        return None
    outcomes: dict[str, Outcome] = {}
    for case in root.iter("testcase"):
        test = "::".join(filter(None, (case.get("classname"), case.get("name"))))
        tags = {child.tag for child in case}
        outcome: Outcome = (
            "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
        )
        outcomes[test] = max(outcome, outcomes.get(test, "passed"), key=_BY_SEVERITY.index)
    return outcomes
