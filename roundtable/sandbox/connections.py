"""Serving a job's connections, each in a thread of the process that runs the job."""

import contextlib
import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

MAX_CONNECTIONS = 256  # for one job, so that it cannot use up our threads and file descriptors

Handler = Callable[[socket.socket], None]


class Connections:
    """The connections of one job that are being served."""

    def __init__(self) -> None:
        self._open: set[socket.socket] = set()

    def serve(self, connection: socket.socket, handler: Handler) -> None:
        """Pass a connection to its handler in a new thread, or close it if the job has too many."""
        if len(self._open) >= MAX_CONNECTIONS:
            connection.close()
            return
        self._open.add(connection)
        threading.Thread(target=self._answer, args=(connection, handler), daemon=True).start()

    def hang_up(self) -> None:
        """Shut down every connection."""
        for connection in self._open.copy():
            _hang_up(connection)

    def _answer(self, connection: socket.socket, handler: Handler) -> None:
        try:
            with connection, contextlib.suppress(OSError):
                handler(connection)
        finally:
            self._open.discard(connection)


@contextlib.contextmanager
def serving(listener: socket.socket, handler: Handler) -> Iterator[None]:
    """Accept connections while the block runs, and pass them to the handler.

    Afterwards the listener is closed and every open connection is shut down.
    """
    connections = Connections()
    stop, stopped = socket.socketpair()

    def accept() -> None:
        with selectors.DefaultSelector() as selector:
            for each in (listener, stopped):
                selector.register(each, selectors.EVENT_READ)
            while all(key.fileobj is listener for key, _ in selector.select()):
                with contextlib.suppress(OSError):
                    connection = listener.accept()[0]
                    connection.setblocking(True)
                    connections.serve(connection, handler)

    listener.setblocking(False)
    acceptor = threading.Thread(target=accept, daemon=True)
    acceptor.start()
    with listener, stop, stopped:
        try:
            yield
        finally:
            stop.send(b".")
            acceptor.join()
            connections.hang_up()


def forward_to_socket(path: Path, connection: socket.socket) -> None:
    """Forward a connection to the Unix socket at `path`.

    It connects afresh each time, because a restarted gateway has a new socket at the same path.
    """
    with socket.socket(socket.AF_UNIX) as remote:
        remote.connect(str(path))
        splice(connection, remote)


def splice(one: socket.socket, other: socket.socket) -> None:
    """Copy data between two sockets in both directions, until both have finished sending."""
    back = threading.Thread(target=_copy, args=(other, one), daemon=True)
    back.start()
    _copy(one, other)
    back.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    try:
        while chunk := source.recv(2**16):
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        _hang_up(source)
        _hang_up(target)


def _hang_up(connection: socket.socket) -> None:
    """Shut a socket down. Unlike closing it, this wakes a thread that is waiting on it."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
