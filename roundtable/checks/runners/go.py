"""`go test`. A test's id is its package and its name, such as `example.com/calc::TestAdd/negative`.

`hooks/go_test.py` runs it with -json and without the test cache, and records the events.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from pydantic import BaseModel, Field

from roundtable.checks.runners.base import Runner
from roundtable.checks.runners.results import Case, Location, Outcome, Results, worst_of_each
from roundtable.checks.shell import CommandResult

_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "bench": "passed", "skip": "skipped", "fail": "failed"}
_MODULE = re.compile(r'^module[ \t]+"?([^\s"]+)', re.MULTILINE)
_FUNCTION = re.compile(r"^func[ \t]+((?:Test|Example|Fuzz|Benchmark)\w*)", re.MULTILINE)
_FRAMING = re.compile(r"\s*(=== |--- |# |FAIL\b|PASS\b|$)")
_ADDRESS = re.compile(r"0x[0-9a-f]{9,12}\b")  # a pointer in a subtest's name differs in each run


class _Event(BaseModel):
    action: str = Field("", alias="Action")
    package: str = Field("", alias="Package")
    test: str = Field("", alias="Test")
    output: str = Field("", alias="Output")
    build: str = Field("", alias="ImportPath")  # what a compiler's message is about
    failed_build: str = Field("", alias="FailedBuild")


class _Record(BaseModel):
    arguments: list[str]
    events: list[_Event] | None = None  # None until `go test` has ended


class Go(Runner):
    program, manifest = "go", "go.mod"

    def collect(self, result: CommandResult) -> Iterator[Results]:
        for file in self.context.recorded("*.go.json"):
            record = self.context.parse(file, _Record)
            packages: dict[str, list[_Event]] = defaultdict(list)
            builds: dict[str, list[_Event]] = defaultdict(list)
            for event in record.events or ():
                (builds[event.build] if event.build else packages[event.package]).append(event)
            results = [self._package(name, events, builds) for name, events in packages.items() if name]
            cases = [case for each in results for case in each.cases]
            fails_fast = any(re.fullmatch(r"--?(test\.)?failfast(=true)?", word) for word in record.arguments)
            was_cut_short = fails_fast and any(case.outcome == "failed" for case in cases)
            stopped = record.events is None or was_cut_short or any(each.stopped_early for each in results)
            yield Results(cases, stopped)

    def _package(self, package: str, events: list[_Event], builds: dict[str, list[_Event]]) -> Results:
        by_test = defaultdict(list)
        for event in events:
            by_test[event.test].append(event)
        own, files = by_test.pop("", []), self._files_by_function(package)
        cases, printed = [], _printed_by_function(events)
        for test, its in by_test.items():
            function = test.partition("/")[0]
            at = Location(files.get(function, ""), function)
            ends = [_OUTCOMES[event.action] for event in its if event.action in _OUTCOMES]
            # A test that never ended has crashed or timed out. A benchmark reports an end only if it logs.
            if not ends and not function.startswith("Benchmark"):
                ends = ["failed"]
            for outcome in ends:
                cases.append(Case(f"{package}::{test}", outcome, at, _first_message(its), printed[function]))
        cases = [case._replace(id=_ADDRESS.sub("0x", case.id)) for case in worst_of_each(cases)]
        if not any(event.action == "fail" for event in own):
            return Results(cases)
        # A test binary that reaches its end prints one of these lines.
        stopped_early = bool(cases) and not any(event.output in ("PASS\n", "FAIL\n") for event in events)
        if not any(case.outcome == "failed" for case in cases):
            compiler = [message for event in own for message in builds.get(event.failed_build, ())]
            at = Location(min(files.values(), default=""), "")
            cases.append(Case(package, "failed", at, _first_message(compiler + own)))
        return Results(cases, stopped_early)

    def _files_by_function(self, package: str) -> dict[str, str]:
        modules = [module for module in self._modules if f"{package}/".startswith(f"{module}/")]
        if not modules:
            return {}
        module = max(modules, key=len)
        folder = (self._modules[module] + package[len(module) + 1 :]).rstrip("/")
        texts = {file: self.context.sources.text(file) for file in self._test_files.get(folder, ())}
        return {function: file for file, text in texts.items() for function in _FUNCTION.findall(text)}

    @cached_property
    def _modules(self) -> dict[str, str]:
        """Each module's folder, by the module's name."""
        sources = self.context.sources
        folders = sorted(sources.folders_with("go.mod"), key=len, reverse=True)  # the outermost wins
        return {name: at for at in folders for name in _MODULE.findall(sources.text(f"{at}go.mod"))}

    @cached_property
    def _test_files(self) -> dict[str, list[str]]:
        by_folder = defaultdict(list)
        for file in sorted(file for file in self.context.sources.files if file.endswith("_test.go")):
            by_folder[posixpath.dirname(file)].append(file)
        return by_folder


def _first_message(events: list[_Event]) -> str:
    return next((event.output for event in events if not _FRAMING.match(event.output)), "")


def _printed_by_function(events: list[_Event]) -> dict[str, str]:
    """Return what each test printed, with its subtests: a panic in one is shown under only one name."""
    lines = defaultdict(list)
    for event in events:
        lines[event.test.partition("/")[0]].append("" if _FRAMING.match(event.output) else event.output)
    return {function: "".join(its) for function, its in lines.items()}
