"""jest, vitest and `node --test`. A test's id is its file and its titles: `src/calc.test.ts::sums > adds`.

NODE_OPTIONS loads `hooks/node/preload.cjs` into every Node.js process. It adds our reporter to the arguments
of those that are a test runner. The wrapper around `node` puts the option back if a script replaces it.
"""

import json
import re
from collections.abc import Iterator

from pydantic import BaseModel

from roundtable.checks.runners.base import Runner
from roundtable.checks.runners.results import Case, Location, Outcome, Results
from roundtable.checks.shell import CommandResult

_NO_TESTS = re.compile(r"^No test(s| files) found", re.MULTILINE)
# By default jest-junit names no file, and leaves out a file that cannot be loaded.
_JEST_JUNIT = {
    "JEST_JUNIT_CLASSNAME": "{filepath}",
    "JEST_JUNIT_TITLE": "{classname} > {title}",
    "JEST_JUNIT_ANCESTOR_SEPARATOR": " > ",
    "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS": "true",
}


class _Test(BaseModel):
    file: str
    project: str = ""  # one file may run in several of a configuration's projects
    titles: list[str]  # empty for a failure of the file itself
    outcome: Outcome
    error: str = ""
    trace: str = ""


class _Report(BaseModel):
    tests: list[_Test] | None = None  # None until the runner has finished
    stopped_early: bool = False


class Node(Runner):
    program, manifest = "node", "package.json"

    def prepare(self) -> dict[str, str]:
        context = self.context
        option = "--require " + json.dumps(str(context.hooks / "node/preload.cjs"), ensure_ascii=False)
        variables = context.extended("NODE_OPTIONS", option) | {"ROUNDTABLE_NODE_OPTION": option}
        return variables | (_JEST_JUNIT if context.has_own_report else {})

    def collect(self, result: CommandResult) -> Iterator[Results]:
        for file in self.context.recorded("*.node.json"):
            report = self.context.parse(file, _Report)
            if report.tests is None:  # with no test files, a runner may end before it calls its reporters
                yield Results([], stopped_early=not _NO_TESTS.search(result.output))
            else:
                yield Results([self._case(test) for test in report.tests], report.stopped_early)

    def _case(self, test: _Test) -> Case:
        file = test.file and self.context.sources.relative(test.file)
        group = (file or test.file) + (f" [{test.project}]" if test.project else "")
        name = (test.titles[-1] or "(no title)") if test.titles else ""
        test_id = "::".join(filter(None, (group, " > ".join([*test.titles[:-1], name]))))
        return Case(test_id, test.outcome, Location(file, name), test.error, test.trace)
