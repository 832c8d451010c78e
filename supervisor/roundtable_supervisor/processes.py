"""Facts about other processes: their ancestors, command lines and ports.

A process that has ended, or that is another user's, has none. psutil is imported only when it is needed,
because commands that must start quickly import this module.
"""

import contextlib
import functools
import socket
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from psutil import Process

T = TypeVar("T")
_SOL_LOCAL, _LOCAL_PEERPID = 0, 2  # from macOS's <sys/un.h>


def running() -> list[int]:
    """Return the ids of all processes."""
    import psutil

    return psutil.pids()


def ancestry(pid: int) -> Iterator[int]:
    """Yield the id of a process, then its parent's, and so on."""
    while pid and (parent := _parent(pid)) is not None:
        yield pid
        pid = parent


def was_started_with(pid: int, variable: str) -> bool:
    """Return whether the process had this environment variable when it started."""
    return variable in (_ask(pid, lambda process: process.environ()) or ())


def is_marked(pid: int | None, variable: str) -> bool:
    """Return whether a process, or one of its ancestors, was started with this environment variable."""
    return any(was_started_with(each, variable) for each in ancestry(pid or 0))


def connection_is_marked(client_port: int, variable: str) -> bool:
    """Return whether the loopback TCP connection from this port belongs to a process that `is_marked`."""

    @functools.cache  # processes share most of their ancestors
    def has_mark(pid: int | None) -> bool:
        return bool(pid and (was_started_with(pid, variable) or has_mark(_parent(pid))))

    return bool(port_holders(client_port, filter(has_mark, running()), listening=False))


def command_line(pid: int) -> list[str]:
    """Return the arguments of a process, or an empty list if it has ended."""
    words = _ask(pid, lambda process: process.cmdline()) or []
    return [word.encode(errors="replace").decode() for word in words]


def working_folder(pid: int) -> Path | None:
    return _ask(pid, lambda process: Path(process.cwd()))


def peer_pid(unix_socket: socket.socket) -> int | None:
    """Return the id of the process at the other end of a Unix socket, or None if the system cannot tell."""
    with contextlib.suppress(OSError):  # macOS cannot, once the other end has closed
        if sys.platform == "darwin":
            return unix_socket.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
        if sys.platform == "linux":
            credentials = unix_socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            return int(struct.unpack("3i", credentials)[0])
    return None


def port_holders(port: int, among: Iterable[int], *, listening: bool) -> list[int]:
    """Return the processes in `among` that listen on a TCP port or, if not `listening`, connect from it."""

    def holds_it(process: "Process") -> bool:  # on macOS, only root may list all connections at once
        return any(
            each.laddr and each.laddr.port == port and (each.status == "LISTEN") == listening
            for each in process.net_connections("tcp")
        )

    return [pid for pid in among if _ask(pid, holds_it)]


def _parent(pid: int) -> int | None:
    return _ask(pid, lambda process: process.ppid())


def _ask(pid: int, question: "Callable[[Process], T]") -> T | None:
    import psutil

    try:
        return question(psutil.Process(pid))
    except (psutil.Error, OSError, ValueError):  # the last is for a negative id
        return None
