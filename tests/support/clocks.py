"""What a night does to time: processes that are frozen, and a wall clock that jumps."""

import contextlib
import time

import psutil
import pytest

from roundtable_supervisor import clock
from tests.support.waiting import processes_with_home


def freeze(project, seconds):
    """Stop every process of a project with SIGSTOP, and let them go on after so many seconds."""
    stopped = set()
    try:
        while running := set(processes_with_home(project.home)) - stopped:  # one may just have forked
            stopped |= running
            for process in running:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
        time.sleep(seconds)
    finally:
        for process in stopped:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()


@pytest.fixture
def move_wall_clock(monkeypatch):
    """A function that moves `time.time()` for everything in process, as a laptop's sleep does."""

    def move(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    real_time = time.time
    yield move
    clock._clock().recent_leads = (real_time() - clock.awake_time(),)  # the next test sees no jump
