"""Running the test command, and reading what became of each test."""

import os
import re
import shlex
import xml.etree.ElementTree as ElementTree
from collections import Counter
from pathlib import Path
from typing import Literal

from roundtable.checks.shell import CommandResult, Shell
from roundtable.config.schema import Tooling
from roundtable.workspace.sanitize import remove_tree
from roundtable.workspace.tree import WorkingTree

MAX_REPORT_BYTES = 64 * 2**20

Outcome = Literal["passed", "skipped", "failed"]
_BY_GRAVITY: tuple[Outcome, ...] = ("passed", "skipped", "failed")
_PYTEST_SUMMARY = re.compile(r"^[= ]*(\d+ \w.*) in [\d.]+s", re.MULTILINE)
_CANNOT_START = re.compile(
    r"^\S.*: No module named [\w.]+$|: error: unrecognized arguments|can't open file", re.M
)


class SuiteRun(CommandResult):
    outcomes: dict[str, Outcome] | None = None  # by test id, where there is a report

    @property
    def counts(self) -> str:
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
        return "" if self.exit_status == 0 else self.output

    @property
    def could_not_start(self) -> bool:
        if self.exit_status in (0, None) or self.outcomes:
            return False
        return self.exit_status in (126, 127) or bool(_CANNOT_START.search(self.output[:2000]))

    def named(self, outcome: Outcome) -> set[str]:
        return {test for test, its in (self.outcomes or {}).items() if its == outcome}


def writes_junit_report(project: Tooling) -> bool:
    return bool(project.test_report or re.search(r"\bpy\.?test\b", project.test_command))


def run_suite(project: Tooling, shell: Shell, tree: WorkingTree, since: str) -> SuiteRun:
    shell, env, reports = shell.with_declared_env(project), {}, shell.workspace.run_folder / "test-report"
    top, report = reports, reports / "junit.xml"
    if project.test_report:
        top, report = tree.git.cwd, tree.folder / project.test_report
    elif writes_junit_report(project):
        ours = f"--junitxml={shlex.quote(str(report))} --continue-on-collection-errors"
        env["PYTEST_ADDOPTS"] = f"{shell.variables.get('PYTEST_ADDOPTS', '')} {ours}"

    def is_in_reach(path: Path) -> bool:
        """A sandboxed test could leave a symlink, to have us read or delete a file outside."""
        return shell.sandbox.is_host or Path(os.path.realpath(path)).is_relative_to(top.resolve())

    def clear() -> None:
        if is_in_reach(report.parent):
            remove_tree(report)
        remove_tree(reports)

    clear()
    reports.mkdir()
    try:
        result = shell.run_guarded(project.test_command, tree, since, project.test_timeout_s, env, (reports,))
        return SuiteRun(**dict(result), outcomes=read_junit(report) if is_in_reach(report) else None)
    finally:
        clear()  # the report holds the tests' output, unredacted


def read_junit(report: Path) -> dict[str, Outcome] | None:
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
        outcomes[test] = max(outcome, outcomes.get(test, "passed"), key=_BY_GRAVITY.index)
    return outcomes
