"""`cargo test`. A test's id is its target's root file and its path, such as `src/lib.rs::tests::adds`.

Stable Rust has no report for machines, so `hooks/cargo_test.py` records the output. It also keeps Cargo from
stopping at the first target that fails.
"""

import posixpath
import re
from collections.abc import Iterator

from pydantic import BaseModel

from roundtable.checks.runners.base import Runner
from roundtable.checks.runners.results import Case, Location, Outcome, Results
from roundtable.checks.shell import CommandResult

_TARGET = re.compile(r"^ {3,5}(Running(?= .*-[0-9a-f]{16}\)$)|Doc-tests) (.+)\n", re.MULTILINE)
_BINARY = re.compile(r"[\w-]+-[0-9a-f]{16}\b")
_STARTED = re.compile(r"^running \d+ tests?$", re.MULTILINE)
_ENDED = re.compile(r"^test result: ", re.MULTILINE)
_DETAILS = re.compile(r"^(?:failures|successes):$(?=\n\n|\n    )", re.MULTILINE)
# Not anchored: what a test or its child prints may come before the name, or between it and the outcome.
_TEST = re.compile(
    r"test ([\w:#]{1,500}|\S{1,500} - .{0,500}?\(line \d{1,9}\))"
    r"(?: - [a-z ]{1,20}?)? \.\.\. (ignored|FAILED|)"
)
_DOC_TEST = re.compile(r"(\S+) - (.*?) ?\(line (\d+)\)")
_NOT_COMPILED = re.compile(
    r"^error: (?:could not compile|failed to run custom build \w+ for) `([\w-]+)", re.M
)
_COMPILER_ERROR = re.compile(r"^error(?:\[\w+\])?: (.*)(?:\n +--> ([^:\n]+))?", re.MULTILINE)
_PRINTED = re.compile(r"^---- (\S+) stdout ----$", re.MULTILINE)
_AFTER_MESSAGE = re.compile(r"\n(?:note: |failures:|stack backtrace)")
_TARGET_FAILED = re.compile(r"^error: (?:doc)?test failed", re.MULTILINE)


class _Record(BaseModel):
    folder: str
    output: str | None = None  # None until Cargo has ended
    status: int = 0
    roots: dict[str, str] = {}  # each target's root file, by the name of its test binary or its library


class Cargo(Runner):
    program, manifest = "cargo", "Cargo.toml"

    def collect(self, result: CommandResult) -> Iterator[Results]:
        for file in self.context.recorded("*.cargo.json"):
            record = self.context.parse(file, _Record)
            build, *parts = _TARGET.split(record.output or "")
            if not parts:
                stopped = record.output is None or record.status != 0
                yield Results(list(self._build_failures(build, record)), stopped)
                continue
            targets = [
                self._target(kind == "Doc-tests", title, text, record)
                for kind, title, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
            ]
            cases = [case for target in targets for case in target.cases]
            yield Results(cases, any(target.stopped_early for target in targets))

    def _build_failures(self, output: str, record: _Record) -> Iterator[Case]:
        sources, error = self.context.sources, _COMPILER_ERROR.search(output)
        file = sources.find(error[2], sources.folder(record.folder)) if error and error[2] else ""
        for package in sorted(set(_NOT_COMPILED.findall(output))):
            yield Case(package, "failed", Location(file, ""), error[1] if error else "")

    def _target(self, is_docs: bool, title: str, output: str, record: _Record) -> Results:
        key = title.replace("-", "_") if is_docs else "".join(_BINARY.findall(title[-500:])[-1:])
        root = self.context.sources.relative(record.roots[key]) if key in record.roots else ""
        target = root or title.removeprefix("unittests ").partition(" (")[0]
        # Doc-tests may come in two batches.
        batches = _STARTED.split(output)[1:]
        tests = [test for batch in batches for test in _tests_in(batch)]
        if is_docs:
            cases, target = self._doc_tests(tests, root), f"{target}::(doc)"
        else:
            errors = _errors_in(output)
            cases = [
                Case(f"{target}::{name}", outcome, self._location(root, name), errors.get(name, ""))
                for name, outcome in tests
            ]
        stopped_early = bool(batches) and not _ENDED.search(batches[-1])
        has_failed = stopped_early or bool(_TARGET_FAILED.search(output))
        if not batches and not is_docs:  # `harness = false`: the whole program is one test
            cases.append(
                Case(f"{target}::main", "failed" if has_failed else "passed", Location(root, "main"))
            )
        elif has_failed and not any(case.outcome == "failed" for case in cases):
            cases.append(Case(target, "failed", Location(root, ""), "the test program ended early"))
        return Results(cases, stopped_early)

    def _location(self, root: str, test: str) -> Location:
        """Follow a test's modules from the target's root file, for as long as they are files."""
        *modules, name = test.replace("r#", "").split("::")
        file, folder = root, posixpath.dirname(root)
        for module in modules:
            folder = posixpath.join(folder, module)
            files = (f"{folder}.rs", f"{folder}/mod.rs")
            file = next((each for each in files if each in self.context.sources.files), file)
        return Location(file, name)

    def _doc_tests(self, tests: list[tuple[str, Outcome]], root: str) -> list[Case]:
        """Return the cases without line numbers, which any edit moves, and in the order of their lines."""
        found = [(match, outcome) for name, outcome in tests if (match := _DOC_TEST.fullmatch(name))]
        cases = []
        for match, outcome in sorted(found, key=lambda each: int(each[0][3])):
            path, item = posixpath.normpath(match[1]), match[2]
            file = self.context.sources.find(path, root)
            name = f"{item} (doc)".strip()
            cases.append(Case(f"{file or path}::{name}", outcome, Location(file, name)))
        return cases


def _tests_in(batch: str) -> Iterator[tuple[str, Outcome]]:
    """Yield the tests of one run of the test harness. Its closing list of failures decides."""
    progress, *details = _DETAILS.split(batch)
    closing = details[-1] if details and "\ntest result: FAILED" in batch else ""
    failed = {line.strip() for line in closing.splitlines()}
    has_ended = bool(_ENDED.search(batch))
    for test in _TEST.finditer(progress):
        name, word = test.groups()
        if word == "ignored":
            yield name, "skipped"
        elif word or name in failed or not (has_ended or progress.startswith("ok", test.end())):
            yield name, "failed"
        else:
            yield name, "passed"


def _errors_in(output: str) -> dict[str, str]:
    """Return the message of each failed test, by its name."""
    _, *parts = _PRINTED.split(output)
    panics = (printed.rpartition("panicked at ")[2] for printed in parts[1::2])
    return {name: _AFTER_MESSAGE.split(panic)[0] for name, panic in zip(parts[::2], panics, strict=True)}
