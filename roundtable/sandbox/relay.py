"""The first process in a sandbox. It runs the job, and carries the job's streams and connections outside.

They are all multiplexed over the relay's own stdin and stdout. When its stdin ends, the relay exits, and the
kernel kills every other process in the sandbox. Its exit status is the job's, and its stderr is its own.

Arguments: the loopback ports to listen on, joined by commas, and then the command. The script runs on the
image's interpreter, which may be old: keep it to the standard library of 3.7.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import select
import signal
import socket
import sys
from functools import partial

from roundtable.sandbox.multiplexer import EXIT, OPEN, READY, STDERR, STDIN, STDOUT, Multiplexer, poll


class Relay:
    """The inside end of a sandbox's streams."""

    def __init__(self, ports: list[int], argv: list[str]) -> None:
        # Some programs log to /proc/1/fd/1, which must not lead into the frames.
        self._multiplexer = Multiplexer(os.dup(1), lambda *_: self._exit())
        os.dup2(2, 1)
        self._status = 128 + signal.SIGTERM  # until the job has ended
        self._numbers = itertools.count(STDERR + 1)
        self._listeners = [(listener, port) for port in ports for listener in _listeners(port)]
        self._signals = _pipe_of_child_signals()
        self._job, pipes = _start(argv)
        for number, pipe in enumerate(pipes):
            self._multiplexer.add(number, pipe)
        self._multiplexer.send(READY)

    def run(self) -> None:
        """Serve until told to exit. Leaving any earlier could make an engine drop the last of the output."""
        watches = [(0, select.POLLIN, self._receive), (self._signals, select.POLLIN, self._reap)]
        for listener, port in self._listeners:
            watches.append((listener.fileno(), select.POLLIN, partial(self._accept, listener, port)))
        while True:
            poll([*watches, *self._multiplexer.watches()])

    def _receive(self) -> None:
        chunk = os.read(0, 2**18)
        if not chunk:
            self._exit()
        self._multiplexer.receive(chunk)

    def _exit(self) -> None:
        os._exit(self._status)

    def _accept(self, listener: socket.socket, port: int) -> None:
        with contextlib.suppress(OSError):
            connection = listener.accept()[0]
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            number = next(self._numbers)
            self._multiplexer.send(OPEN, number, port)
            self._multiplexer.add(number, connection)

    def _reap(self) -> None:
        """Collect the processes that have ended: the job, and the orphans that PID 1 inherits."""
        os.read(self._signals, 4096)
        with contextlib.suppress(ChildProcessError):
            for pid, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
                if pid == self._job:
                    killed_by = os.WTERMSIG(status)
                    self._finish(128 + killed_by if killed_by else os.WEXITSTATUS(status))

    def _finish(self, status: int) -> None:
        self._job, self._status = 0, status
        for number in {STDOUT, STDERR} & self._multiplexer.channels.keys():
            self._multiplexer.channels[number].read_last()
        self._multiplexer.send(EXIT)


def _listeners(port: int) -> list[socket.socket]:
    found = []
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        with contextlib.suppress(OSError):  # there may be no IPv6, and a low port needs a capability
            listener = socket.socket(family)
            listener.bind((address, port))
            listener.listen(128)
            listener.setblocking(False)
            found.append(listener)
    return found


def _pipe_of_child_signals() -> int:
    """Return a descriptor that becomes readable when a child process ends."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return reader


def _start(argv: list[str]) -> tuple[int, list[io.FileIO]]:
    """Start the job. Return its pid, and our ends of its stdin, stdout and stderr."""
    (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
    pid = os.fork()
    if pid:
        for descriptor in (stdin, stdout, stderr):
            os.close(descriptor)
        return pid, [io.FileIO(to_stdin, "w"), io.FileIO(from_stdout), io.FileIO(from_stderr)]
    try:
        for number, descriptor in ((STDIN, stdin), (STDOUT, stdout), (STDERR, stderr)):
            os.dup2(descriptor, number)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # as PID 1, we get only the signals that we handle
    Relay([int(port) for port in sys.argv[1].split(",")], sys.argv[2:]).run()
