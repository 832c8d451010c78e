"""Waiting on conditions, and finding the processes that a test started."""

import contextlib
import time

import psutil


def until(condition, what="the condition", timeout=120):
    deadline = time.monotonic() + timeout
    while True:
        began = time.thread_time()
        if value := condition():
            return value
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        # A costly look, such as at every process, must not take a core from what it waits for.
        time.sleep(min(max(0.01, 4 * (time.thread_time() - began)), 0.5))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def processes_with_home(home):
    """Every test has its own HOME, which all that it starts inherits, however it detaches."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get("HOME") == str(home):
                found.append(process)
    return found
