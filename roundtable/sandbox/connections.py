"""Answering a job's connections, each in a thread of the process that runs the job."""

import contextlib
import os
import selectors
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from roundtable.sandbox.relay import hang_up, splice

MAX_CONNECTIONS = 256  # of one job, which must not use up our descriptors

Handler = Callable[[socket.socket], None]


@contextlib.contextmanager
def serving(handlers: Mapping[socket.socket, Handler]) -> Iterator[None]:
    """Afterwards the listeners are closed, and every connection is cut."""
    lines: set[socket.socket] = set()
    stop, stopped = socket.socketpair()

    def answer(line: socket.socket, handler: Handler) -> None:
        try:
            with line, contextlib.suppress(OSError):
                handler(line)
        finally:
            lines.discard(line)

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
                        line = listener.accept()[0]
                        if len(lines) >= MAX_CONNECTIONS:
                            line.close()
                            continue
                        line.setblocking(True)
                        lines.add(line)
                        threading.Thread(target=answer, args=(line, handler), daemon=True).start()

    acceptor = threading.Thread(target=accept, daemon=True)
    acceptor.start()
    try:
        yield
    finally:
        stop.send(b".")
        acceptor.join()
        for line in lines.copy():
            hang_up(line)
        for each in (stop, stopped, *handlers):
            each.close()


def lead_to(path: Path, line: socket.socket) -> None:
    """Connects anew each time, since a restarted gateway has a new socket at the same path."""
    with socket.socket(socket.AF_UNIX) as far_end:
        if len(os.fsencode(path)) < 100:
            far_end.connect(str(path))
        else:  # too long for a socket's address
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                far_end.connect(f"/proc/self/fd/{folder}/{path.name}")
            finally:
                os.close(folder)
        splice(line, far_end)
