"""The first process in a sandbox: it leads loopback ports to the mounted sockets, and runs the job.

Each socket beside this file is named for its port. It runs on the image's interpreter, which may be old:
keep it to the standard library of 3.7.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading

LIFELINE = "lifeline"


def splice(one: socket.socket, other: socket.socket) -> None:
    """Copy both ways until both ends are done."""
    back = threading.Thread(target=_copy, args=(other, one), daemon=True)
    back.start()
    _copy(one, other)
    back.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    try:
        for chunk in iter(lambda: source.recv(2**16), b""):
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        hang_up(source)
        hang_up(target)


def hang_up(line: socket.socket) -> None:
    """Unlike closing, this wakes a thread that waits on it."""
    with contextlib.suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


def _listeners(port: int) -> list[socket.socket]:
    found = []
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        with contextlib.suppress(OSError):  # there may be no IPv6, and a low port needs a capability
            listener = socket.socket(family)
            listener.bind((address, port))
            listener.listen(128)
            found.append(listener)
    return found


def _serve(listener: socket.socket, path: str) -> None:
    while True:
        with contextlib.suppress(OSError, RuntimeError):  # the job may have used up the threads, for now
            threading.Thread(target=_lead, args=(listener.accept()[0], path), daemon=True).start()


def _lead(line: socket.socket, path: str) -> None:
    with contextlib.suppress(OSError, RuntimeError), line, socket.socket(socket.AF_UNIX) as door:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        door.connect(path)
        splice(line, door)


def _end_with_the_caller(path: str) -> None:
    """When the first process ends, the kernel ends all the others."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as line:
        line.connect(path)
        line.recv(1)
    os._exit(128 + signal.SIGTERM)


def _start(argv: list[str]) -> int:
    pid = os.fork()
    if pid:
        return pid
    try:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def main() -> None:
    folder = os.path.dirname(__file__)
    ports = filter(str.isdigit, os.listdir(folder))
    doors = [(listener, f"{folder}/{port}") for port in ports for listener in _listeners(int(port))]
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # with no handler, no signal from inside reaches us
    job = _start(sys.argv[1:])
    for door in doors:
        threading.Thread(target=_serve, args=door, daemon=True).start()
    threading.Thread(target=_end_with_the_caller, args=(f"{folder}/{LIFELINE}",), daemon=True).start()
    while True:
        pid, status = os.wait()
        if pid == job:
            os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))


if __name__ == "__main__":
    main()
