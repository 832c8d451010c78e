"""The process that actors are forked from, and that clears up after them.

It imports the heavy modules once, so a restart takes milliseconds. It adopts whatever a dead actor leaves,
and ends it. When the supervisor's end of the channel closes, it ends everything and exits. It and every actor
hold the owner lock, so the lock comes free only when the whole tree is gone.

`multiprocessing`'s fork server does none of that clearing up, pickles, and imports from the working folder.
"""

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgpack

from roundtable_supervisor import system
from roundtable_supervisor.spec import ChildSpec

STRAY_GRACE_S = 1.0  # longer than a guardian needs to end its own tree


class Channel:
    """Messages between the supervisor and the fork server. Sending never blocks."""

    def __init__(self, stream: socket.socket) -> None:
        self._stream = stream
        self._stream.setblocking(False)
        self._unpacker = msgpack.Unpacker()
        self.unsent = bytearray()

    def fileno(self) -> int:
        return self._stream.fileno()

    def send(self, *message: Any) -> None:
        self.unsent += msgpack.packb(message)
        self.flush()

    def flush(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):  # `receive` reports a lost peer
            while self.unsent:
                del self.unsent[: self._stream.send(self.unsent)]

    def receive(self) -> list[Any]:
        try:
            if not (data := self._stream.recv(2**20)):
                raise EOFError
        except BlockingIOError:
            return []
        except ConnectionError:
            raise EOFError from None
        self._unpacker.feed(data)
        return list(self._unpacker)

    def close(self) -> None:
        self._stream.close()


def launch(
    directory: Path, owner_lock: int, preload: Sequence[str], env: Mapping[str, str] | None
) -> tuple[subprocess.Popen[bytes], Channel]:
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-Pm", __name__, str(theirs.fileno()), str(owner_lock), directory, *preload],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=(theirs.fileno(), owner_lock),
            start_new_session=True,  # Ctrl-C is for the supervisor, which stops its children in order
        )
    return process, Channel(ours)


def serve(channel: Channel, directory: Path) -> None:
    signals = system.pipe_of_signals(signal.SIGCHLD)
    actors: set[int] = set()
    try:
        while True:
            peer = channel.fileno()
            readable = select.select([peer, signals], [peer] if channel.unsent else [], [])[0]
            channel.flush()
            if signals in readable:
                os.read(signals, 512)
                _bury(actors, channel)
            for message in channel.receive():
                match message:
                    case ["ping"]:
                        channel.send("pong")
                    case ["spawn", fields]:
                        pid = _fork(ChildSpec(**fields), directory, channel)
                        actors.add(pid)
                        channel.send("spawned", fields["name"], pid)
    except EOFError:
        pass
    finally:
        for pid in actors:
            system.send(pid, signal.SIGKILL)
        system.end_children(STRAY_GRACE_S)


def _bury(actors: set[int], channel: Channel) -> None:
    """Report each dead actor, but only once what it left running has ended too."""
    exits = {}
    for pid in actors:
        reaped, status = os.waitpid(pid, os.WNOHANG)
        if reaped:
            exits[pid] = os.waitstatus_to_exitcode(status)
    actors.difference_update(exits)
    system.end_children(STRAY_GRACE_S, spare=frozenset(actors))
    for pid, code in exits.items():
        channel.send("exited", pid, code)


def _fork(spec: ChildSpec, directory: Path, channel: Channel) -> int:
    from roundtable_supervisor.actor import live

    server = os.getpid()
    if pid := os.fork():
        return pid
    try:
        system.die_with_parent(server)
        channel.close()
        signal.set_wakeup_fd(-1)
        for signum in (signal.SIGCHLD, signal.SIGINT):
            signal.signal(signum, signal.SIG_DFL)
        live(spec, directory)
    finally:
        os._exit(1)


def main() -> None:
    channel, owner_lock, directory, *preload = sys.argv[1:]
    for descriptor in (channel, owner_lock):
        os.set_inheritable(int(descriptor), False)
    system.adopt_orphans()
    for module in ("roundtable_supervisor.actor", *preload):
        with contextlib.suppress(Exception):  # the actor that needs the module will report this
            importlib.import_module(module)
    gc.freeze()  # or each child's first full collection would copy every page
    serve(Channel(socket.socket(fileno=int(channel))), Path(directory))
    os._exit(0)


if __name__ == "__main__":
    main()
