"""Following and ending a program's process tree, on a system that cannot adopt orphans (see `system`).

An orphan's parent is process 1, so a walk down from the program misses it. Here a process belongs to the tree
if, when it is first seen, its parent or its session belongs to the tree, or its environment has the tree's
mark. So a process escapes only if it sheds all three between two looks.
"""

import contextlib
import os
import signal
from collections.abc import Iterable

import psutil

from roundtable_supervisor import system


class ProcessTree:
    """The processes that descend from a session's leader. Call `look` regularly, and `end` at last."""

    def __init__(self, leader: int, mark: str, outsiders: Iterable[int] = ()) -> None:
        """`mark` is from `system.with_new_mark`. `outsiders` ran before the tree did, and need no look."""
        self._mark, self._seen = mark, set(outsiders) - {leader}
        self._members: dict[int, psutil.Process] = {}
        self._ids = {leader}  # of the members, and of the sessions that members have started

    def look(self) -> None:
        """Note the processes that have joined the tree or ended. Only new ones are examined."""
        ended = [pid for pid, process in self._members.items() if not process.is_running()]
        running = set(psutil.pids())
        self._add(running - self._seen - {os.getpid()})
        self._seen = running
        for pid in ended:  # only now, when what they started has joined
            self._members.pop(pid)
        # Any other id may be given to an unrelated process.
        self._ids &= {os.getpid(), *self._members, *map(_session_of, self._members)}

    def end(self, grace_s: float) -> None:
        """End every process of the tree: with SIGTERM, and with SIGKILL after `grace_s`."""
        system.end_all(self._living, self._send, grace_s)

    def _add(self, pids: set[int]) -> None:
        """Add those of these processes that belong to the tree."""
        links = {}
        for pid in pids:
            with contextlib.suppress(psutil.Error):  # it has ended
                process = psutil.Process(pid)
                links[process] = {process.ppid(), _session_of(pid)}
        joining = {process for process in links if links[process] & self._ids or self._is_marked(process)}
        while joining:
            for process in joining:
                self._members[process.pid] = process
                self._ids.add(process.pid)
                del links[process]
            joining = {process for process in links if links[process] & self._ids}

    def _is_marked(self, process: psutil.Process) -> bool:
        try:
            return self._mark in process.environ().get(system.MARKS, "").split()
        except (psutil.Error, OSError):  # it is another user's
            return False

    def _living(self) -> set[int]:
        # A process can start another and end during a look, so only a second look shows that none is left.
        for _ in range(2):
            self.look()
            if living := {pid for pid, process in self._members.items() if _is_alive(process)}:
                break
        return living

    def _send(self, pid: int, signum: signal.Signals) -> None:
        with contextlib.suppress(psutil.Error):  # psutil also refuses an id that has been reused
            self._members[pid].send_signal(signum)


def _session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
