"""Process control that needs Linux, with the nearest POSIX behaviour on other systems.

This module uses only the standard library, because the guardian imports it.
"""

import ctypes
import os
import signal
import sys
import time

LINUX = sys.platform == "linux"
_PAUSE_S = 0.005
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def die_with_parent(parent: int) -> None:
    """Ask the kernel to kill this process when its parent dies, even if it is stopped or stuck then."""
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Make this process the parent of every orphaned descendant, even one that called `setsid`."""
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> set[int]:
    """Return the ids of this process's children, including adopted ones. Empty if there is no /proc."""
    try:  # some kernels list each thread's children, and our callers have only one thread
        with open(f"/proc/self/task/{os.getpid()}/children") as listed:  # noqa: PTH123
            return set(map(int, listed.read().split()))
    except OSError:
        pass
    found = set()
    for pid in filter(str.isdigit, os.listdir("/proc") if LINUX else ()):  # noqa: PTH208
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.add(int(pid))
        except (OSError, IndexError):
            continue  # it ended while we looked
    return found


def send(pid: int, signum: int) -> None:
    """Send a signal to a process, or to its group if the id is negative. It may have ended already."""
    try:  # noqa: SIM105
        os.kill(pid, signum)
    except (ProcessLookupError, PermissionError):
        pass


def end_children(grace_s: float, spare: frozenset[int] = frozenset()) -> None:
    """End and reap all children except `spare`: with SIGTERM, and with SIGKILL after `grace_s`.

    Their orphans are adopted and ended in turn, so whole trees go. Only our own unreaped children are
    signalled, so no id can have been reused by an unrelated process.
    """
    waited_s = 0.0  # counted in pauses, not by a clock, so that a freeze cannot end the loop before the kill
    asked: set[int] = set()
    while (remaining := children() - spare) and waited_s < grace_s + 5:  # some may not be ours to kill
        overdue = waited_s > grace_s
        for pid in remaining if overdue else remaining - asked:
            send(pid, signal.SIGKILL if overdue else signal.SIGTERM)
        asked |= remaining
        time.sleep(_PAUSE_S)
        waited_s += _PAUSE_S
        for pid in remaining:
            os.waitpid(pid, os.WNOHANG)


def pipe_of_signals(*signums: int) -> int:
    """Return a descriptor from which each of these signals can be read, as one byte."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    for signum in signums:
        signal.signal(signum, lambda *_: None)
    return read_end
