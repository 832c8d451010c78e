"""The guardian: a process that runs one program, and ends the program's whole process tree afterwards.

It does so when the program exits, or when the pipe from the caller (the lifeline) closes. Being a separate
process, it still acts if the caller gets SIGKILL. It imports little, so that it starts quickly.
"""

import os
import select
import signal
import sys

from roundtable_supervisor import system

GRACE_S = 0.5


def main() -> None:
    lifeline, held, argv = int(sys.argv[1]), sys.argv[2].split(), sys.argv[3:]
    for descriptor in (lifeline, *map(int, held)):
        os.set_inheritable(descriptor, False)
    system.adopt_orphans()
    signals = system.pipe_of_signals(signal.SIGCHLD, signal.SIGTERM)
    program = _start(argv)
    status = _wait(program, lifeline, signals)
    system.send(-program, signal.SIGTERM)
    system.end_children(GRACE_S)
    if not system.LINUX:
        system.send(-program, signal.SIGKILL)
    os._exit(status)


def _start(argv: list[str]) -> int:
    guardian = os.getpid()
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        system.die_with_parent(guardian)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _wait(program: int, lifeline: int, signals: int) -> int:
    """Wait for the program's exit, the lifeline's closing or SIGTERM. Return a shell-style exit status."""
    poller = select.poll()  # `select` refuses a descriptor past 1,023, which a busy caller's lifeline can be
    poller.register(lifeline, select.POLLIN)
    poller.register(signals, select.POLLIN)
    while True:
        if lifeline in dict(poller.poll()) or signal.SIGTERM in os.read(signals, 512):
            return 128 + signal.SIGTERM
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == program:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
