"""Waiting on conditions, and finding the processes that a test started."""

import contextlib
import time

import psutil


def until(condition, what="the condition", timeout=120):
    """Call `condition` until it returns a true value, and return that. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        began = time.thread_time()
        if value := condition():
            return value
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        # A costly condition, such as a scan of every process, must not take a core from what it waits for.
        time.sleep(min(max(0.01, 4 * (time.thread_time() - began)), 0.5))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def processes_with_home(home):
    """Return the processes that a test started. They all inherit its own HOME, however they detach."""
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).environ().get("HOME") == str(home):
                found.append(process)
    return found
