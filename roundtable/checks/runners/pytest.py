"""pytest. A test's id is that of its JUnit report, such as `tests.test_calc.Sums::test_add[1-2]`.

PYTEST_ADDOPTS asks for the report. Our plugin gives each session a report of its own, and notes its root
folder. A script that replaces PYTHONPATH hides the plugin, and there is then one report for each folder.
"""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from roundtable.checks.runners.base import Runner
from roundtable.checks.runners.junit import read_junit
from roundtable.checks.runners.results import Results, worst_of_each
from roundtable.checks.shell import CommandResult

_STOPPED = re.compile(r"! (stopping after|Interrupted)")


class _Session(BaseModel):
    root: str
    stopped_early: bool


class Pytest(Runner):
    def prepare(self) -> dict[str, str]:
        context, options = self.context, "--continue-on-collection-errors"
        if not context.has_own_report:  # pytest itself expands the variable
            options += " " + shlex.quote(f"--junitxml={context.hooks}/results/pytest/$PWD/junit.xml")
        return context.extended("PYTEST_ADDOPTS", options)

    def collect(self, result: CommandResult) -> Iterator[Results]:
        context, first_root = self.context, None
        for report, session in self._sessions(result.output):
            root = context.sources.folder(session.root)
            first_root = root if first_root is None else first_root
            cases = read_junit(context, report, root) if context.is_safe(report) else None
            if root != first_root:  # two projects may each have a tests/test_main.py
                cases = [case._replace(id=f"{root or './'}{case.id}") for case in cases or ()]
            if cases is not None or session.stopped_early:
                yield Results(worst_of_each(cases or ()), session.stopped_early)

    def _sessions(self, output: str) -> Iterator[tuple[Path, _Session]]:
        context = self.context
        for notes in context.recorded("*.pytest.json"):
            yield notes.with_suffix(".xml"), context.parse(notes, _Session)
        for report in sorted(context.recorded("pytest/**/junit.xml"), key=os.path.getmtime):
            folder = report.parent.relative_to(context.hooks / "results/pytest")
            yield report, _Session(root=f"/{folder}", stopped_early=bool(_STOPPED.search(output)))
