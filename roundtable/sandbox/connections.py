"""Serving a sandboxed job's connections, each in a thread of the process that runs the job."""

import contextlib
import os
import selectors
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from roundtable.sandbox.relay import hang_up, splice

MAX_CONNECTIONS = 256  # for one job, so that it cannot use up our file descriptors

Handler = Callable[[socket.socket], None]


@contextlib.contextmanager
def serving(handlers: Mapping[socket.socket, Handler]) -> Iterator[None]:
    """Accept connections on each listener while the block runs, and pass them to its handler.

    Afterwards the listeners are closed and every open connection is shut down.
    """
    connections: set[socket.socket] = set()
    stop, stopped = socket.socketpair()

    def answer(connection: socket.socket, handler: Handler) -> None:
        try:
            with connection, contextlib.suppress(OSError):
                handler(connection)
        finally:
            connections.discard(connection)

    def accept() -> None:
        with selectors.DefaultSelector() as selector:
            for listener, handler in (*handlers.items(), (stopped, None)):
                listener.setblocking(False)
                selector.register(listener, selectors.EVENT_READ, (listener, handler))
            while True:
                for listener, handler in (key.data for key, _ in selector.select()):
                    if not handler:
                        return
                    with contextlib.suppress(OSError):
                        connection = listener.accept()[0]
                        if len(connections) >= MAX_CONNECTIONS:
                            connection.close()
                            continue
                        connection.setblocking(True)
                        connections.add(connection)
                        threading.Thread(target=answer, args=(connection, handler), daemon=True).start()

    acceptor = threading.Thread(target=accept, daemon=True)
    acceptor.start()
    try:
        yield
    finally:
        stop.send(b".")
        acceptor.join()
        for connection in connections.copy():
            hang_up(connection)
        for each in (stop, stopped, *handlers):
            each.close()


def forward_to_socket(path: Path, connection: socket.socket) -> None:
    """Forward a connection to the Unix socket at `path`.

    It connects afresh each time, because a restarted gateway has a new socket at the same path.
    """
    with socket.socket(socket.AF_UNIX) as remote:
        if len(os.fsencode(path)) < 100:
            remote.connect(str(path))
        else:  # too long for a socket's address
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                remote.connect(f"/proc/self/fd/{folder}/{path.name}")
            finally:
                os.close(folder)
        splice(connection, remote)
