"""The fork server: the process that actors are forked from, and that cleans up after them.

It imports the heavy modules once, so a restart takes milliseconds. It adopts the processes that a dead actor
leaves, and ends them. When the supervisor's end of the channel closes, it ends everything and exits. It and
every actor hold the owner lock, so the lock is released only when the whole tree is gone.

`multiprocessing`'s fork server does not clean up, uses pickle, and imports from the working folder.
"""

import contextlib
import gc
import importlib
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgpack

from roundtable_supervisor import system
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.spec import ChildSpec

YOUNG_OBJECTS = 10_000  # allocations between garbage collections; at the default 700, little is garbage
STRAY_GRACE_S = 1.0  # longer than a guardian needs to end its own tree


class Channel:
    """One end of the socket between the supervisor and the fork server. Sending never blocks."""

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

    def share(self, descriptor: int) -> None:
        """Send a file descriptor, which the other end keeps open until it exits.

        Call this before sending anything else, while the socket's buffer is sure to have space.
        """
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._stream, [msgpack.packb(["keep"])], [descriptor])

    def flush(self) -> None:
        """Send as much of the buffered data as the socket takes now."""
        with contextlib.suppress(BlockingIOError, ConnectionError):  # `receive` reports a lost peer
            while self.unsent:
                del self.unsent[: self._stream.send(self.unsent)]

    def receive(self) -> list[Any]:
        """Return the messages that have arrived. Raise EOFError if the other end has closed."""
        try:
            data, shared, *_ = socket.recv_fds(self._stream, 2**16, 1)
        except BlockingIOError:
            return []
        except ConnectionError:
            raise EOFError from None
        if not data:
            raise EOFError
        for descriptor in shared:
            os.set_inheritable(descriptor, False)
        self._unpacker.feed(data)
        return list(self._unpacker)

    def close(self) -> None:
        self._stream.close()


class ForkServer:
    """Starts a fork server process, and holds the channel to it.

    It needs no owner lock to import its modules, so a command can start one well before it has a supervisor.
    """

    def __init__(self, preload: Sequence[str], env: Mapping[str, str] | None) -> None:
        _raise_descriptor_limit()
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-Pm", __name__, str(theirs.fileno()), *preload],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the supervisor, which stops its children in order
            )
        self.channel = Channel(ours)

    def end(self, grace_s: float = 0) -> None:
        """Close the channel, wait up to `grace_s` for the server to exit, and kill its process group."""
        self.channel.close()
        give_up_at = awake_time() + grace_s
        while self.process.poll() is None and awake_time() < give_up_at:
            time.sleep(0.002)
        system.send(-self.process.pid, signal.SIGKILL)  # the actors are in its process group
        self.process.wait()


def _raise_descriptor_limit() -> None:
    """Raise the limit on open files for the supervisor and for the actors, which inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8192 if hard == resource.RLIM_INFINITY else min(hard, 8192)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def serve(channel: Channel) -> None:
    """Fork actors on request and report their exits. When the channel closes, end all of them."""
    signals = system.pipe_of_signals(signal.SIGCHLD)
    actors: set[int] = set()
    try:
        while True:
            peer = channel.fileno()
            readable = select.select([peer, signals], [peer] if channel.unsent else [], [])[0]
            channel.flush()
            if signals in readable:
                os.read(signals, 512)
                _reap_actors(actors, channel)
            for message in channel.receive():
                match message:
                    case ["ping"]:
                        channel.send("pong")
                    case ["preload", modules]:
                        _preload(modules)
                    case ["spawn", fields, directory]:
                        pid = _fork(ChildSpec(**fields), Path(os.fsdecode(directory)), channel)
                        actors.add(pid)
                        channel.send("spawned", fields["name"], pid)
    except EOFError:
        pass
    finally:
        for pid in actors:
            system.send(pid, signal.SIGKILL)
        system.end_children(STRAY_GRACE_S)


def _preload(modules: Sequence[str]) -> None:
    gc.disable()  # nearly all that an import makes is kept, so collecting would only take time
    for module in modules:
        with contextlib.suppress(Exception):  # the actor that needs the module will report this
            importlib.import_module(module)
    gc.freeze()  # or each child's first full collection would copy every page
    gc.set_threshold(YOUNG_OBJECTS)
    gc.enable()


def _reap_actors(actors: set[int], channel: Channel) -> None:
    """Report each dead actor to the supervisor, after ending the processes that it left running."""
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
    from roundtable_supervisor.actor import run_actor

    server = os.getpid()
    if pid := os.fork():
        return pid
    try:
        system.die_with_parent(server)
        channel.close()
        signal.set_wakeup_fd(-1)
        for signum in (signal.SIGCHLD, signal.SIGINT):
            signal.signal(signum, signal.SIG_DFL)
        run_actor(spec, directory)
    finally:
        os._exit(1)


def main() -> None:
    channel, *preload = sys.argv[1:]
    os.set_inheritable(int(channel), False)
    system.adopt_orphans()
    _preload(["roundtable_supervisor.actor", *preload])
    serve(Channel(socket.socket(fileno=int(channel))))
    os._exit(0)


if __name__ == "__main__":
    main()
