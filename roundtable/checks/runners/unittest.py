"""unittest and Django. A test's id is its class and its method, such as `tests.test_calc.Sums::test_add`."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from pydantic import BaseModel

from roundtable.checks.runners.base import Runner
from roundtable.checks.runners.results import Case, Location, Outcome, Results, worst_of_each
from roundtable.checks.shell import CommandResult


class _Test(BaseModel):
    group: str
    name: str  # empty for a module that could not be imported, or a class that could not be set up
    file: str
    outcome: Outcome
    error: str
    trace: str


class _Record(BaseModel):
    tests: list[_Test] = []
    stopped_early: bool


class Unittest(Runner):
    def collect(self, result: CommandResult) -> Iterator[Results]:
        for file in self.context.recorded("*.unittest.json"):
            record = self.context.parse(file, _Record)
            yield Results(worst_of_each(map(self._case, record.tests)), record.stopped_early)

    def _case(self, test: _Test) -> Case:
        sources, group = self.context.sources, test.group
        file = (
            sources.relative(test.file)
            if test.file
            else sources.find(group, sources.folder(self.context.folder))
        )
        if group.startswith("__main__."):  # each of several scripts has that name
            group = PurePosixPath(file).stem + group.removeprefix("__main__")
        test_id = "::".join(filter(None, (group, test.name)))
        return Case(test_id, test.outcome, Location(file, test.name), test.error, test.trace)
