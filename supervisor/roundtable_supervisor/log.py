"""A live log of what a supervisor and its actors do, for any process that asks to hear it.

A listener makes a named pipe beside the supervisor's sockets, and each process writes its lines to every pipe
there. So a listener need not be the supervisor, and nothing is written while there is none. Writing never
blocks: a listener that has stopped reading misses lines.

The `logging` module is not used, because short commands would pay for importing it.
"""

import contextlib
import errno
import os
import select
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_END = b"\n"  # a listener's own signal to its thread; no other line is empty


class Line(NamedTuple):
    """One entry of the log."""

    at: float
    source: str
    text: str


def _pipes_folder(directory: Path) -> Path:
    return directory.with_suffix(".log")  # not inside: a supervisor removes its folder when it leaves


def _write(path: Path, data: bytes) -> None:
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # its listener was killed
            path.unlink()
        raise
    try:
        os.write(pipe, data)
    finally:
        os.close(pipe)


class Broadcast:
    """Sends lines, under one name, to the listeners of the supervisor whose sockets are in `directory`."""

    def __init__(self, directory: Path, source: str) -> None:
        self._folder, self._source = _pipes_folder(directory), source

    def has_listeners(self) -> bool:
        return bool(self._pipes())

    def send(self, text: str) -> None:
        for path in self._pipes():
            line = f"{time.time()}\t{self._source}\t{' '.join(text.split())}".encode(errors="replace")
            with contextlib.suppress(OSError):  # the listener has gone, or its pipe is full
                _write(path, line[: select.PIPE_BUF - 1] + b"\n")  # a longer write is not atomic

    def _pipes(self) -> list[Path]:
        try:
            return list(self._folder.iterdir())
        except OSError:
            return []


class Listener:
    """Passes the lines of one supervisor and its actors to a function, on a thread, until it is closed."""

    def __init__(self, directory: Path, on_line: Callable[[Line], None]) -> None:
        self._path, self._on_line = _pipes_folder(directory) / os.urandom(8).hex(), on_line
        # It is opened before it is put in place, because a pipe there that has no reader is removed.
        os.mkfifo(unlisted := directory.with_suffix(f".{self._path.name}"), 0o600)
        self._pipe = os.open(unlisted, os.O_RDWR)  # as a writer too, so that it never reads as ended
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        unlisted.rename(self._path)
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Pass on the lines that have been sent so far, and stop."""
        self._path.unlink(missing_ok=True)  # the folder stays: another listener may be about to use it
        os.write(self._pipe, _END)
        self._thread.join()

    def _read(self) -> None:
        with os.fdopen(self._pipe, "rb") as pipe:
            for line in iter(pipe.readline, _END):
                at, source, text = line.decode(errors="replace").rstrip("\n").split("\t", 2)
                self._on_line(Line(float(at), source, text))


_send: Callable[[str], None] | None = None


def send_to(send: Callable[[str], None] | None) -> None:
    """Set where this process's calls of `log` go. With None, as at the start, they go nowhere."""
    global _send
    _send = send


def log(text: str) -> None:
    """Log one line. The caller must keep secrets out of it."""
    if _send:
        _send(text)
