"""The guardian: a process that runs one program, and ends the program's whole process tree afterwards.

It does so when the program exits, or when the pipe from the caller (the lifeline) closes. Being a separate
process, it still acts if the caller gets SIGKILL. It imports little, so that it starts quickly.
"""

import os
import select
import signal
import sys
from collections.abc import Callable

from roundtable_supervisor import system

GRACE_S = 0.5
LOOK_EVERY_MS = 100  # on the portable path


def main() -> None:
    lifeline, held, mark, argv = int(sys.argv[1]), sys.argv[2].split(), sys.argv[3], sys.argv[4:]
    for descriptor in (lifeline, *map(int, held)):
        os.set_inheritable(descriptor, False)
    signals = system.pipe_of_signals(signal.SIGCHLD, signal.SIGTERM)
    if mark:
        os._exit(_guard_portably(argv, mark, lifeline, signals))
    os._exit(_guard_on_linux(argv, lifeline, signals))


def _guard_on_linux(argv: list[str], lifeline: int, signals: int) -> int:
    guardian = os.getpid()

    def prepare() -> None:
        os.setsid()
        system.die_with_parent(guardian)

    system.adopt_orphans()
    program = _start(argv, prepare)
    status = _wait(program, lifeline, signals)
    system.send(-program, signal.SIGTERM)
    system.end_children(GRACE_S)
    return status


def _guard_portably(argv: list[str], mark: str, lifeline: int, signals: int) -> int:
    import psutil

    from roundtable_supervisor.process_tree import ProcessTree

    tree = ProcessTree(os.getpid(), mark, outsiders=psutil.pids())
    # It stays in the guardian's session, by which the caller finds it if the guardian is killed.
    program = _start(argv, os.setpgrp)
    status = _wait(program, lifeline, signals, tree.look)
    tree.end(GRACE_S)
    return status


def _start(argv: list[str], prepare: Callable[[], None]) -> int:
    if pid := os.fork():  # safe on any system: there is one thread, and `exec` follows at once
        return pid
    try:
        prepare()
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _wait(program: int, lifeline: int, signals: int, look: Callable[[], None] | None = None) -> int:
    """Wait for the program's exit, the lifeline's closing or SIGTERM. Return a shell-style exit status.

    Meanwhile, `look` is called regularly.
    """
    poller = select.poll()  # `select` refuses a descriptor past 1,023, which a busy caller's lifeline can be
    poller.register(lifeline, select.POLLIN)
    poller.register(signals, select.POLLIN)
    while True:
        ready = dict(poller.poll(LOOK_EVERY_MS if look else None))
        if look and not ready:
            look()
            continue
        if lifeline in ready or signal.SIGTERM in os.read(signals, 512):
            return 128 + signal.SIGTERM
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == program:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
