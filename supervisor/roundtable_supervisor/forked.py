"""How the fork server starts actors on the Linux path: each is a fork, with the heavy modules imported."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from roundtable_supervisor import system
from roundtable_supervisor.preloading import preload
from roundtable_supervisor.spec import ChildSpec


class ForkedActors:
    """The actors of a fork server that adopts every orphan below it."""

    def __init__(self, close_channel: Callable[[], None], grace_s: float) -> None:
        self._close_channel, self._grace_s = close_channel, grace_s
        self._pids: set[int] = set()
        system.adopt_orphans()

    def preload(self, modules: Sequence[str]) -> None:
        preload(["roundtable_supervisor.actor", *modules])

    def start(self, spec: ChildSpec, directory: Path) -> int:
        from roundtable_supervisor.actor import run_actor

        if missing := [module for module in spec.preload if module not in sys.modules]:
            preload(missing)
        server = os.getpid()
        if pid := os.fork():
            self._pids.add(pid)
            return pid
        try:
            system.die_with_parent(server)
            self._close_channel()
            signal.set_wakeup_fd(-1)
            for signum in (signal.SIGCHLD, signal.SIGINT):
                signal.signal(signum, signal.SIG_DFL)
            run_actor(spec, directory)
        finally:
            os._exit(1)

    def look(self) -> None:
        """The kernel keeps track. Only import psutil, once actors run, so that no restart waits for it."""
        if self._pids and "psutil" not in sys.modules:
            preload(["psutil"])

    def reap(self) -> dict[int, int]:
        exits = {}
        for pid in self._pids:
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if reaped:
                exits[pid] = os.waitstatus_to_exitcode(status)
        self._pids.difference_update(exits)
        system.end_children(self._grace_s, spare=frozenset(self._pids))
        return exits

    def end(self) -> None:
        for pid in self._pids:
            system.send(pid, signal.SIGKILL)
        system.end_children(self._grace_s)
