"""A `roundtable` command that a test has started, in a real process or in its own, and its result."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.in_process import InProcessCommand


@dataclass
class Result:
    """What a command left when it ended. `result["key"]` reads the JSON that it printed."""

    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    def __getitem__(self, key):
        return self.json[key]

    @property
    def report(self):
        """The text of the run's report."""
        return Path(self["report"]).read_text()


class _Logged:
    """A command whose standard output and error go to the two files in `logs`."""

    def finish(self, expect=None):
        """Wait for the end, check the exit status unless `expect` is None, and return the `Result`."""
        self.wait(timeout=480)
        result = Result(self.returncode, self.output, self.progress)
        assert "Traceback (most recent call last)" not in result.stderr, result.stderr
        assert expect in (None, result.status), f"exit status {result.status}\n{result.stderr}{result.stdout}"
        return result

    @property
    def output(self):
        """Its standard output so far."""
        return self.logs[0].read_text()

    @property
    def progress(self):
        """Its standard error so far."""
        return self.logs[1].read_text()


class RunningProcess(_Logged, subprocess.Popen):
    """A command in a real process."""

    def __init__(self, argv, logs, **options):
        self.logs = logs
        with logs[0].open("w") as out, logs[1].open("w") as err:
            super().__init__(argv, stdout=out, stderr=err, **options)

    def end(self):
        self.kill()
        self.wait()


class RunningInProcess(_Logged, InProcessCommand):
    """A command on a thread of the test's own process."""

    def __init__(self, args, logs, **options):
        self.logs = logs
        super().__init__(args, stdout=logs[0], stderr=logs[1], **options)
