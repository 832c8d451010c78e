"""The base class of the runners, and what they know about one run of the test command."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from roundtable.checks.runners.results import Results
from roundtable.checks.runners.sources import Sources
from roundtable.checks.shell import CommandResult

MAX_REPORT_BYTES = 64 * 2**20  # of all the reports of one run
MAX_REPORTS = 20_000

Record = TypeVar("Record", bound=BaseModel)


class UnreadableReport(Exception):
    """A report cannot be used. The message names the file and says why."""


@dataclass
class Context:
    """One run of the test command: its files, its settings, and safe access to the reports that it writes."""

    command: str
    env: Mapping[str, str]
    sources: Sources
    folder: Path  # where the command starts
    hooks: Path  # this run's copy of `hooks/`, outside the worktree; the hooks write to its `results/`
    is_sandboxed: bool = False
    has_own_report: bool = False  # `test_report` is set, so the runners' own reporters must stay as they are
    _bytes_read: int = 0
    _reports_read: int = 0

    def extended(self, variable: str, words: str) -> dict[str, str]:
        """Return an environment variable with more words after those that the user gave it."""
        return {variable: f"{self.env.get(variable, '')} {words}".strip()}

    def recorded(self, pattern: str) -> list[Path]:
        """Return the hooks' result files that match a glob, oldest first."""
        folder = self.hooks / "results"
        return sorted(filter(self.is_safe, folder.glob(pattern))) if self.may_access(folder) else []

    def may_access(self, path: Path) -> bool:
        """Return whether we may read or delete a path. A sandboxed test could link it to any file."""
        real = Path(os.path.realpath(path))
        return not self.is_sandboxed or any(map(real.is_relative_to, (self.sources.top, self.hooks)))

    def is_safe(self, path: Path) -> bool:
        """Return whether the path is a regular file that we may access."""
        return self.may_access(path) and os.path.isfile(path)  # noqa: PTH113

    def read(self, report: Path) -> bytes:
        """Return a report's content, or raise `UnreadableReport`."""
        try:
            self._bytes_read += report.stat().st_size
            self._reports_read += 1
            if self._bytes_read > MAX_REPORT_BYTES:
                raise self.unreadable(report, f"a run's reports may hold {MAX_REPORT_BYTES // 2**20} MiB")
            if self._reports_read > MAX_REPORTS:
                raise self.unreadable(report, f"a run may write {MAX_REPORTS:,} reports")
            return report.read_bytes()
        except OSError as error:
            raise self.unreadable(report, error.strerror) from error

    def parse(self, report: Path, model: type[Record]) -> Record:
        """Return what a hook has written as JSON, or raise `UnreadableReport`."""
        try:
            return model.model_validate_json(self.read(report))
        except ValidationError as error:
            raise self.unreadable(report, error.errors()[0]["msg"]) from error

    def unreadable(self, report: Path, why: object) -> UnreadableReport:
        """Return the error for a report that cannot be used."""
        name = self.sources.relative(report) or report.name
        return UnreadableReport(f"the test report {name} was not read: {why}")


class Runner(ABC):
    """Gets results from one kind of test runner. An instance serves one run of the test command."""

    program = ""  # the program on PATH that `hooks/wrapper.sh` must stand in for, if any
    manifest = ""  # the file that shows that a repository may use that program

    def __init__(self, context: Context) -> None:
        self.context = context

    def prepare(self) -> dict[str, str]:
        """Get ready for the run, and return the environment variables that the command needs."""
        return {}

    @abstractmethod
    def collect(self, result: CommandResult) -> Iterator[Results]:
        """Yield the results of each time that the command started this runner."""
