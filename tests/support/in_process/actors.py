"""A stand-in for the fork server that runs each actor on threads, under the real supervisor."""

import contextlib
import itertools
import os
import pkgutil
import socket
import threading
from dataclasses import asdict
from pathlib import Path

import msgpack

from roundtable.client import prefork
from roundtable.providers.api import exchange
from roundtable_supervisor import wire, workers
from roundtable_supervisor.actor import GiveUp
from roundtable_supervisor.client import Client
from roundtable_supervisor.forkserver import Channel
from roundtable_supervisor.mailbox import Mailbox
from roundtable_supervisor.spec import ChildSpec, CrashNotice
from tests.support.in_process.process import ThreadProcess, current

_pids = itertools.count(2**22 + 1)  # past Linux's highest, so that a signal to one of them reaches nobody


class _ActorProcess(ThreadProcess):
    """One actor, from its `ChildSpec` to its exit status."""

    def __init__(self, spec, directory, on_exit):
        owner = current()
        stderr = {"stderr": owner.sys_attributes["stderr"]} if owner and owner.sys_attributes else {}
        super().__init__(prefork.actors_environment(owner.env) if owner else {}, **stderr)
        self.pid, self._spec, self._directory, self._on_exit = next(_pids), spec, directory, on_exit
        self._mailbox, self._status = None, 0

    def run(self):
        try:
            actor = pkgutil.resolve_name(self._spec.actor)(Client(self._directory), **self._spec.args)
            actor._handle_failure = lambda _type, error, _traceback: self.on_exception(error)
            self._mailbox = Mailbox(wire.address(self._directory, self._spec.name), self._spec.mailbox_size)
            actor.actor_inbox.mailbox = self._mailbox
            actor._actor_loop()  # `Actor.serve`, less its os._exit
        except Exception as error:
            self.on_exception(error)

    def on_exception(self, error):
        """Exit, as a real actor does. Unless the actor gave up on purpose, the test fails too."""
        if not isinstance(error, GiveUp):
            super().on_exception(error)
        notice = CrashNotice(self.pid, f"gave up: {error}", "", str(error))  # so it is not restarted
        with Client(self._directory) as client, contextlib.suppress(wire.CallError):
            client.call(wire.SUPERVISOR, "report_crash", asdict(notice), timeout=1)
        self.kill()

    def kill(self):
        """End the actor without its `on_stop`, unless it has ended already."""
        if self.has_ended:
            return
        self._status, self.has_ended = 1, True
        if threading.current_thread() is self.main_thread:
            raise SystemExit
        self.raise_in(self.main_thread, SystemExit)
        if self._mailbox:
            self._mailbox.wake()

    def _end_other_threads(self):
        super()._end_other_threads()
        if self._mailbox:
            with self._mailbox._lock:
                self._mailbox._callers.clear()  # or a late reply would use the closed socket
                self._mailbox.close()
        self._on_exit(self.pid, self._status)


class ThreadServer:
    """What a `Supervisor` uses of a `ForkServer`: its channel, and `end`."""

    unsent = b""

    def __init__(self):
        self.channel, self._actors, self._lock = self, [], threading.Lock()
        ours, self._replies = socket.socketpair()
        self._channel = Channel(ours)
        self.fileno, self.receive = self._channel.fileno, self._channel.receive

    def send(self, *message):
        match msgpack.unpackb(msgpack.packb(message)):
            case ["ping"]:
                self._reply("pong")
            case ["spawn", fields, directory]:
                actor = _ActorProcess(ChildSpec(**fields), Path(os.fsdecode(directory)), self._report_exit)
                self._actors.append(actor)
                self._reply("spawned", fields["name"], actor.pid)
                actor.start(actor.run)

    def share(self, descriptor):
        """Do nothing: threads share the owner's lock already."""

    def flush(self):
        """Do nothing: messages are handled as they are sent."""

    def end(self, grace_s=0):
        for actor in self._actors:
            actor.kill()
        with self._lock:
            self._replies.close()
            self._channel.close()

    def _report_exit(self, pid, status):
        self._reply("exited", pid, status)

    def _reply(self, *message):
        with self._lock:
            if self._replies.fileno() != -1:
                self._replies.sendall(msgpack.packb(message))


def install(patch):
    patch.setattr(prefork, "launch", lambda *_: None)
    patch.setattr(prefork, "dismiss", lambda: None)
    patch.setattr(prefork, "take", ThreadServer)
    patch.setattr(workers, "MAX_IDLE", 0)  # an idle thread would wait for ever, where no exception reaches it

    # The SDKs' event loop is made once for a process, so it must not end with the first seat that uses it.
    # Its environment is empty, so that an SDK finds none of this machine's keys or proxies.
    def host_the_sdk_loop():
        exchange._shared_loop()
        threading.Event().wait()

    ThreadProcess({}).start(host_the_sdk_loop)
