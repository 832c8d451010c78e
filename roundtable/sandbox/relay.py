"""The first process in a sandbox: it runs the job, and forwards loopback ports to the mounted sockets.

Each socket beside this file is named after its port. The script runs on the image's interpreter, which may be
old: keep it to the standard library of 3.7.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading

LIFELINE = "lifeline"  # a socket that closes when the process outside the sandbox ends


def splice(one: socket.socket, other: socket.socket) -> None:
    """Copy data between two sockets in both directions, until both have finished sending."""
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


def hang_up(connection: socket.socket) -> None:
    """Shut a socket down. Unlike closing it, this wakes a thread that is waiting on it."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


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
            threading.Thread(target=_forward, args=(listener.accept()[0], path), daemon=True).start()


def _forward(connection: socket.socket, path: str) -> None:
    with contextlib.suppress(OSError, RuntimeError), connection, socket.socket(socket.AF_UNIX) as remote:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        remote.connect(path)
        splice(connection, remote)


def _exit_with_caller(path: str) -> None:
    """Exit when the caller's socket closes. The kernel then kills all other processes in the sandbox."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.recv(1)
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
    routes = [(listener, f"{folder}/{port}") for port in ports for listener in _listeners(int(port))]
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # as PID 1, we get only the signals that we handle
    job = _start(sys.argv[1:])
    for route in routes:
        threading.Thread(target=_serve, args=route, daemon=True).start()
    threading.Thread(target=_exit_with_caller, args=(f"{folder}/{LIFELINE}",), daemon=True).start()
    while True:
        pid, status = os.wait()
        if pid == job:
            os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))


if __name__ == "__main__":
    main()
