"""The fork server: the process that starts the actors, and that cleans up after them.

It ends the processes that a dead actor leaves. When the supervisor's end of the channel closes, it ends
everything and exits. It and every actor hold the owner lock, so the lock is released only when the whole tree
is gone. On Linux it imports the heavy modules once and forks, so a restart takes milliseconds (`forked`). On
the portable path it starts each actor as a new process (`spawned`).

`multiprocessing`'s fork server does not clean up, uses pickle, and imports from the working folder.
"""

import contextlib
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
from typing import Any, Protocol

import msgpack

from roundtable_supervisor import system
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.forked import ForkedActors
from roundtable_supervisor.spawned import SpawnedActors
from roundtable_supervisor.spec import ChildSpec

STRAY_GRACE_S = 1.0  # longer than a guardian needs to end its own tree


class Channel:
    """One end of the socket between the supervisor and the fork server. Sending never blocks."""

    def __init__(self, stream: socket.socket) -> None:
        self._stream = stream
        self._stream.setblocking(False)
        self._unpacker = msgpack.Unpacker()
        self.unsent = bytearray()
        self.kept: list[int] = []  # the descriptors that the other end has shared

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
        self.kept += shared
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
        self._mark = ""
        if system.is_portable():
            env, self._mark = system.with_new_mark(os.environ if env is None else env)
            env[system.PORTABLE] = "1"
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
        """Close the channel, wait up to `grace_s` for the server to exit, and kill what is left."""
        self.channel.close()
        give_up_at = awake_time() + grace_s
        while self.process.poll() is None and awake_time() < give_up_at:
            time.sleep(0.002)
        system.send(-self.process.pid, signal.SIGKILL)  # forked actors are in its process group
        if self.process.wait() and self._mark:  # it has not ended its actors, and one may be stopped or stuck
            from roundtable_supervisor.process_tree import ProcessTree

            ProcessTree(self.process.pid, self._mark).end(STRAY_GRACE_S)


def _raise_descriptor_limit() -> None:
    """Raise the limit on open files for the supervisor and for the actors, which inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8192 if hard == resource.RLIM_INFINITY else min(hard, 8192)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Actors(Protocol):
    """A way to start actors, and to end what they leave running."""

    def preload(self, modules: Sequence[str]) -> None:
        """Import modules that actors will need, if that makes them start sooner."""

    def start(self, spec: ChildSpec, directory: Path) -> int:
        """Start an actor, and return its process id."""

    def look(self) -> None:
        """Note the processes that the actors have started. This is called at each ping."""

    def reap(self) -> dict[int, int]:
        """Return the exit code of each dead actor by its id, after ending the processes that it left."""

    def end(self) -> None:
        """Kill every actor, and end the processes that they leave."""


def serve(channel: Channel, actors: Actors) -> None:
    """Start actors on request and report their exits. When the channel closes, end all of them."""
    signals = system.pipe_of_signals(signal.SIGCHLD)
    try:
        while True:
            peer = channel.fileno()
            readable = select.select([peer, signals], [peer] if channel.unsent else [], [])[0]
            channel.flush()
            if signals in readable:
                os.read(signals, 512)
                for pid, code in actors.reap().items():
                    channel.send("exited", pid, code)
            for message in channel.receive():
                match message:
                    case ["ping"]:
                        channel.send("pong")
                        actors.look()
                    case ["preload", modules]:
                        actors.preload(modules)
                    case ["spawn", fields, directory]:
                        pid = actors.start(ChildSpec(**fields), Path(os.fsdecode(directory)))
                        channel.send("spawned", fields["name"], pid)
    except EOFError:
        pass
    finally:
        actors.end()


def main() -> None:
    descriptor, *preload = sys.argv[1:]
    os.set_inheritable(int(descriptor), False)
    channel = Channel(socket.socket(fileno=int(descriptor)))
    actors: Actors = (
        SpawnedActors(channel.kept, STRAY_GRACE_S)
        if system.is_portable()
        else ForkedActors(channel.close, STRAY_GRACE_S)
    )
    actors.preload(preload)
    serve(channel, actors)
    os._exit(0)


if __name__ == "__main__":
    main()
