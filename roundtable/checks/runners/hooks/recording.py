"""What the wrappers of `go test` and `cargo test` share.

Like every Python hook, it may run on an old interpreter in a container: keep to the standard library of 3.7.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

HOOKS = Path(__file__).parent


def wanted_files() -> list[Path]:
    """Return the test files that were asked for, or nothing if the whole suite is to run."""
    return [Path(file) for file in json.loads((HOOKS / "settings.json").read_text())["only"]]


def new_record(runner: str, **fields: object) -> Callable[..., None]:
    """Write a result file, which shows that the runner has started. Return a function that adds to it."""
    path = HOOKS / "results" / f"{time.time_ns()}-{os.getpid()}.{runner}.json"

    def add(**more: object) -> None:
        path.write_text(json.dumps({**fields, **more}))

    add()
    return add


def run(command: list[str], on_line: Callable[[str], None], stderr: int | None = None) -> int:
    """Run a test runner, pass on each line of its output, and return its exit status as a shell would."""
    env = {**os.environ, "ROUNDTABLE_IN_RUNNER": str(HOOKS)}
    # make passes its job server as open files.
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=stderr, close_fds=False) as runner:
        for line in runner.stdout or ():
            on_line(line.decode(errors="replace"))
    return runner.returncode if runner.returncode >= 0 else 128 - runner.returncode


def show(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()
