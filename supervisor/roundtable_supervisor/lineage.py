"""What Linux's /proc tells of other processes: who started them, and who holds a port. Elsewhere, nothing."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

_PROC = Path("/proc")
_LISTENING = "0A"


def processes() -> list[int]:
    return [int(entry.name) for entry in _PROC.glob("[0-9]*")]


def ancestry(pid: int) -> Iterator[int]:
    """The process itself, its parent, and so on."""
    while pid and (stat := _read(pid, "stat")):
        yield pid
        pid = int(stat.rpartition(b")")[2].split()[1])


def was_started_with(pid: int, variable: str) -> bool:
    return f"\0{variable}=".encode() in b"\0" + _read(pid, "environ")


def command_line(pid: int) -> list[str]:
    return _read(pid, "cmdline").decode(errors="replace").split("\0")[:-1]


def working_folder(pid: int) -> Path | None:
    with contextlib.suppress(OSError):
        return (_PROC / str(pid) / "cwd").readlink()
    return None


def peer_of(unix_socket: socket.socket) -> int | None:
    if not hasattr(socket, "SO_PEERCRED"):
        return None
    return int(struct.unpack("3i", unix_socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])


def holders(port: int, among: Iterable[int], *, listening: bool) -> list[int]:
    """Those of the processes that listen on this TCP port, or else have connected from it."""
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
