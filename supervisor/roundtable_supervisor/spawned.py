"""How the fork server starts actors on the portable path: each is a new Python process, which runs `main`.

On macOS, a process that was forked without `exec` may crash in the system's libraries, as when it looks up
the proxy. An actor reads its spec from a pipe, and exits when the pipe closes, as it does if the server dies.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

import msgpack

from roundtable_supervisor import system
from roundtable_supervisor.preloading import preload
from roundtable_supervisor.spec import ChildSpec

if TYPE_CHECKING:
    from roundtable_supervisor.process_tree import ProcessTree


class SpawnedActors:
    """The actors of a fork server that follows each one's process tree."""

    def __init__(self, locks: Sequence[int], grace_s: float) -> None:
        """Each actor inherits the descriptors that are in `locks` when it starts."""
        self._locks, self._grace_s = locks, grace_s
        self._trees: dict[subprocess.Popen[bytes], ProcessTree] = {}

    def preload(self, modules: Sequence[str]) -> None:
        """Do nothing: a new process gains nothing from this one's imports."""

    def start(self, spec: ChildSpec, directory: Path) -> int:
        import psutil  # here, so that the actors do not import it

        from roundtable_supervisor.process_tree import ProcessTree

        (env, mark), outsiders = system.with_new_mark(os.environ), psutil.pids()
        actor = subprocess.Popen(
            [sys.executable, "-Pm", __name__, *map(str, self._locks)],
            env=env,
            stdin=subprocess.PIPE,
            pass_fds=self._locks,
            start_new_session=True,
        )
        self._trees[actor] = ProcessTree(actor.pid, mark, outsiders)
        # Not as an argument, since it may hold keys. On a thread, since it may be more than the pipe takes.
        message = msgpack.packb([vars(spec), bytes(directory)])
        threading.Thread(target=_write, args=(actor.stdin, message), daemon=True).start()
        return actor.pid

    def look(self) -> None:
        for tree in self._trees.values():
            tree.look()

    def reap(self) -> dict[int, int]:
        dead = [actor for actor in self._trees if actor.poll() is not None]
        for actor in dead:
            self._trees.pop(actor).end(self._grace_s)
            with contextlib.suppress(BrokenPipeError), actor:  # closes the pipe
                pass
        return {actor.pid: actor.returncode for actor in dead}

    def end(self) -> None:
        self.look()  # while the actors' children still have their parents
        for actor in self._trees:
            actor.kill()
        for actor in self._trees:
            actor.wait()
        self.reap()


def _write(pipe: IO[bytes], message: bytes) -> None:
    with contextlib.suppress(BrokenPipeError, ValueError):  # the actor has died
        pipe.write(message)
        pipe.flush()


def _exit_at_end_of(lifeline: IO[bytes]) -> None:
    lifeline.read()
    os._exit(1)


def main() -> None:
    """Run the actor whose spec arrives on stdin. The arguments are descriptors to keep open."""
    for lock in sys.argv[1:]:
        os.set_inheritable(int(lock), False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    lifeline = os.fdopen(os.dup(0), "rb", buffering=0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)  # for the programs that the actor starts
    for fields, directory in msgpack.Unpacker(lifeline):  # one message, or none if the server has died
        threading.Thread(target=_exit_at_end_of, args=(lifeline,), daemon=True).start()
        spec = ChildSpec(**fields)
        preload(["roundtable_supervisor.actor", spec.actor.partition(":")[0]])
        from roundtable_supervisor.actor import run_actor

        run_actor(spec, Path(os.fsdecode(directory)))


if __name__ == "__main__":
    main()
