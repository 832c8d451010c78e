"""Facts about other processes from Linux's /proc: their ancestors, command lines and ports.

On other systems, every function finds nothing.
"""

import contextlib
import os
import socket
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

_PROC = Path("/proc")
_LISTENING = "0A"


def processes() -> list[int]:
    """Return the ids of all processes."""
    return [int(entry.name) for entry in _PROC.glob("[0-9]*")]


def ancestry(pid: int) -> Iterator[int]:
    """Yield the id of a process, then its parent's, and so on."""
    while pid and (stat := _read(pid, "stat")):
        yield pid
        pid = int(stat.rpartition(b")")[2].split()[1])


def was_started_with(pid: int, variable: str) -> bool:
    """Return whether the process had this environment variable when it started."""
    return f"\0{variable}=".encode() in b"\0" + _read(pid, "environ")


def is_marked(pid: int | None, variable: str) -> bool:
    """Return whether a process, or one of its ancestors, was started with this environment variable."""
    return any(was_started_with(each, variable) for each in ancestry(pid or 0))


def connection_is_marked(client_port: int, variable: str) -> bool:
    """Return whether the loopback TCP connection from this port belongs to a process that `is_marked`."""
    marked = [pid for pid in processes() if is_marked(pid, variable)]
    return bool(marked and port_holders(client_port, marked, listening=False))


def command_line(pid: int) -> list[str]:
    """Return the arguments of a process, or an empty list if it has ended."""
    return _read(pid, "cmdline").decode(errors="replace").split("\0")[:-1]


def working_folder(pid: int) -> Path | None:
    with contextlib.suppress(OSError):
        return (_PROC / str(pid) / "cwd").readlink()
    return None


def peer_pid(unix_socket: socket.socket) -> int | None:
    """Return the id of the process at the other end of a Unix socket, or None if the system cannot tell."""
    if not hasattr(socket, "SO_PEERCRED"):
        return None
    return int(struct.unpack("3i", unix_socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])


def port_holders(port: int, among: Iterable[int], *, listening: bool) -> list[int]:
    """Return the processes in `among` that listen on a TCP port or, if not `listening`, connect from it."""
    sockets = set()
    for table in ("net/tcp", "net/tcp6"):
        for row in map(str.split, _read(os.getpid(), table).decode().splitlines()[1:]):
            if row[1].endswith(f":{port:04X}") and (row[3] == _LISTENING) == listening:
                sockets.add(f"socket:[{row[9]}]")
    return [pid for pid in among if sockets.intersection(_open_files(pid))]


def _open_files(pid: int) -> Iterator[str]:
    with contextlib.suppress(OSError):  # it has ended, or is another user's
        for descriptor in (_PROC / str(pid) / "fd").iterdir():
            with contextlib.suppress(OSError):
                yield str(descriptor.readlink())


def _read(pid: int, name: str) -> bytes:
    try:
        return (_PROC / str(pid) / name).read_bytes()
    except OSError:
        return b""
