"""A container's attached streams: one connection to the engine that carries its stdin, stdout and stderr."""

import contextlib
import struct
from collections.abc import Callable, Iterator
from typing import Any

from roundtable.sandbox.engine import Engine

_HEADER = struct.Struct(">BxxxL")  # which stream, and how many bytes follow
_STDOUT = 1


@contextlib.contextmanager
def attached(engine: Engine, name: str) -> Iterator[int]:
    """Attach to a container, and return the connection's descriptor. The container's stdin ends with it."""
    # Without `detachKeys`, Podman would take Ctrl-P and Ctrl-Q in the data as a request to detach.
    options = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1, "detachKeys": ""}
    wrapper: Any = engine.api.attach_socket(name, options)
    with wrapper._sock as connection, contextlib.closing(wrapper._response):
        yield connection.fileno()


class OutputSplitter:
    """Splits what the engine sends on that connection into the container's stdout and stderr."""

    def __init__(self, on_stdout: Callable[[bytes], None], on_stderr: Callable[[bytes], None]) -> None:
        self.on_stdout, self.on_stderr = on_stdout, on_stderr
        self._unread = bytearray()

    def feed(self, chunk: bytes) -> None:
        unread = self._unread
        unread += chunk
        while len(unread) >= _HEADER.size:
            stream, size = _HEADER.unpack_from(unread)
            if len(unread) < (end := _HEADER.size + size):
                return
            (self.on_stdout if stream == _STDOUT else self.on_stderr)(bytes(unread[_HEADER.size : end]))
            del unread[:end]
