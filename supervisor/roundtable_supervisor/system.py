"""Process control, on the Linux path and on the portable one.

On the Linux path, the kernel ends a process with its parent and hands orphans to an ancestor. The portable
path needs only POSIX and psutil: see `process_tree` and `spawned`. This module imports little, because the
guardian imports it.
"""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping

PORTABLE = "ROUNDTABLE_PORTABLE"  # the variable that forces the portable path, if it is 1
MARKS = "ROUNDTABLE_PROCESS_TREES"  # on that path, the variable that lists the trees that a process is in
_PAUSE_S = 0.005
_LONGEST_ROUND_S = 0.1
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def is_portable() -> bool:
    """Return whether to take the portable path."""
    return sys.platform != "linux" or os.environ.get(PORTABLE) == "1"


def with_new_mark(env: Mapping[str, str]) -> tuple[dict[str, str], str]:
    """Return the environment for the first process of a new `ProcessTree`, and the tree's mark."""
    mark = os.urandom(8).hex()
    return {**env, MARKS: " ".join([*os.environ.get(MARKS, "").split(), mark])}, mark


def die_with_parent(parent: int) -> None:
    """Ask Linux to kill this process when its parent dies, even if it is stopped or stuck then."""
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Ask Linux to make this process the parent of every orphaned descendant, even after a `setsid`."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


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
    end_all(lambda: _living_children(spare), send, grace_s)


def _living_children(spare: frozenset[int]) -> set[int]:
    """Reap the children that have ended, and return the others."""
    while _has_children():
        import psutil  # only now: it is slow to import, and most programs leave nothing behind

        found = {child.pid for child in psutil.Process().children()} - spare
        living = {pid for pid in found if not os.waitpid(pid, os.WNOHANG)[0]}
        if living or not found:  # otherwise look again, for the orphans of those that ended
            return living
    return set()


def _has_children() -> bool:
    if sys.platform != "linux":  # on macOS, Python has `waitid` only since 3.13
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def end_all(
    living: Callable[[], set[int]], signal_one: Callable[[int, signal.Signals], None], grace_s: float
) -> None:
    """Signal what `living` returns until it is empty: with SIGTERM, and with SIGKILL after `grace_s`."""
    waited_s, asked = 0.0, set[int]()
    while waited_s < grace_s + 5:  # some may not be ours to kill
        began = time.monotonic()  # noqa: TID251 (`awake_time` starts a thread, and the fork server has none)
        if not (remaining := living()):
            return
        overdue = waited_s > grace_s
        for pid in remaining if overdue else remaining - asked:
            signal_one(pid, signal.SIGKILL if overdue else signal.SIGTERM)
        asked |= remaining
        time.sleep(_PAUSE_S)
        waited_s += min(time.monotonic() - began, _LONGEST_ROUND_S)  # noqa: TID251 (a freeze is one round)


def pipe_of_signals(*signums: int) -> int:
    """Return a descriptor from which each of these signals can be read, as one byte."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    for signum in signums:
        signal.signal(signum, lambda *_: None)
    return read_end
