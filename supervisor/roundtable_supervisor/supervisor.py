"""The supervisor: one thread that starts, watches, restarts and stops the children of one store.

It answers these calls, at the name `wire.SUPERVISOR`:

    start_children [ChildSpec]   start, in order, those that are not there yet
    stop_child NAME              begin to stop one
    forget_child NAME            drop one that has ended from the list
    children                     [{name, pid, state, restarts, last_crash}]
    report_bug BugReport         pass on, like a crash, an exception that a child has survived
"""

import contextlib
import math
import os
import shutil
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import zmq

from roundtable_supervisor import system, wire
from roundtable_supervisor.child import Child
from roundtable_supervisor.client import dealer
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.forkserver import ForkServer
from roundtable_supervisor.locks import is_locked
from roundtable_supervisor.log import Broadcast
from roundtable_supervisor.mailbox import Mailbox, Request
from roundtable_supervisor.spec import BugReport, ChildSpec, CrashNotice, CrashReport
from roundtable_supervisor.wire import CallError

MIN_PAUSE_MS = 2
FORK_SERVER_HANG_S = 60.0  # it is silent while it imports
SPAWNED_START_S = 60.0  # and so is a new actor, on the portable path


class Supervisor:
    """Runs actors as child processes, and restarts them when they crash or hang."""

    def __init__(
        self,
        directory: Path,
        owner_lock: int,
        *,
        on_crash: Callable[[CrashReport], None],
        preload: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        fork_server: ForkServer | None = None,
        ping_interval_s: float = 1.0,
        protocol: int = 1,
    ) -> None:
        """Start supervising, on a new thread.

        The supervisor takes over `owner_lock`; without that lock, binding could steal a live socket. It also
        takes over `fork_server`, which the caller may have started early to save time. `protocol` is the
        version of the messages that its actors understand, which a client can ask for.
        """
        directory.mkdir(mode=0o700, exist_ok=True)
        self._directory, self._owner_lock, self._preload, self._env = directory, owner_lock, preload, env
        self._on_crash, self._ping_interval_s, self._protocol = on_crash, ping_interval_s, protocol
        self._log = Broadcast(directory, wire.SUPERVISOR)
        self._children: dict[str, Child] = {}  # in order of starting
        self._sockets: dict[str, zmq.Socket[bytes]] = {}
        self._closing: Literal["no", "when_idle", "now"] = "no"
        self._mailbox = Mailbox(wire.address(directory, wire.SUPERVISOR), capacity=1024)
        self._poller = self._mailbox.poller
        self._attach_fork_server(fork_server or ForkServer(preload, env))
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="supervisor", daemon=True).start()

    def close(self, *, when_idle: bool = False, timeout: float | None = None) -> bool:
        """Stop every child in order, and return whether that finished within `timeout`.

        With `when_idle`, stopping begins only once no child that has a `while_locked` is active.
        """
        if self._closing == "no" or not when_idle:
            self._closing = "when_idle" if when_idle else "now"
            self._mailbox.wake()
        return self._closed.wait(timeout)

    def _run(self) -> None:
        next_ping = awake_time()
        try:
            while self._closing != "now" or self._stop_next_stage():
                self._start_and_stop()
                ready = self._mailbox.wait(self._pause_ms(next_ping))
                for request in self._mailbox.arrived():
                    self._answer(request)
                self._read_fork_server()
                self._read_children(ready)
                if awake_time() >= next_ping:
                    next_ping = awake_time() + self._ping_interval_s
                    self._mailbox.restore_socket_file()
                    self._check_health()
                    self._stop_unlocked_children()
                if self._closing == "when_idle" and not self._has_locked_children():
                    self._closing = "now"
        finally:
            self._release()

    def _pause_ms(self, next_ping: float) -> int:
        if self._closing == "now" or self._channel.unsent:
            return MIN_PAUSE_MS
        deadlines = [child.due for child in self._children.values() if child.state in ("waiting", "stopping")]
        return max(math.ceil((min([next_ping, *deadlines]) - awake_time()) * 1000), MIN_PAUSE_MS)

    def _answer(self, request: Request) -> None:
        try:
            request.reply(self._handle(request))
        except CallError as error:
            request.fail(error.code, str(error))

    def _handle(self, request: Request) -> Any:
        match request.kind:
            case "protocol":
                return self._protocol
            case "children":
                return [_describe(child) for child in self._children.values()]
            case "start_children":
                self._add(request.parse(list[ChildSpec]))
            case "stop_child":
                if child := self._children.get(request.parse(str)):
                    child.stop(awake_time())
            case "forget_child":
                if (child := self._children.get(request.parse(str))) and not child.active:
                    del self._children[child.spec.name]
            case "report_crash":
                notice = request.parse(CrashNotice)
                if child := self._child_with(notice.pid):
                    child.cause, child.traceback = notice.reason, notice.traceback
                    child.give_up_message = notice.give_up_message
            case "report_bug":
                self._on_crash(request.parse(BugReport))
            case _:
                raise CallError("bad_request", f"unknown kind of request: {request.kind}")
        return None

    def _add(self, specs: list[ChildSpec]) -> None:
        if self._closing == "now":
            raise CallError("closing", "the supervisor is shutting down")
        for spec in specs:
            old = self._children.get(spec.name)
            # A child that is tied to a lock is replaced when it is asked for with a different spec.
            if old and (old.spec.while_locked or spec.while_locked) and old.spec != spec:
                old.stop(awake_time())
            if old and old.state == "stopping":
                raise CallError("busy", f"{spec.name} is still stopping")
        for spec in specs:
            if spec.name not in self._children or not self._children[spec.name].active:
                self._children[spec.name] = Child(spec)

    def _start_and_stop(self) -> None:
        now = awake_time()
        for name, child in self._children.items():
            if child.state == "waiting" and now >= child.due:
                child.state = "starting"
                self._mailbox.restore_socket_file()  # the child needs the folder
                self._channel.send("spawn", vars(child.spec), bytes(self._directory))
            elif child.state == "stopping" and child.pid:
                if now >= child.due:
                    system.send(child.pid, signal.SIGKILL)
                elif not child.was_told_to_stop:
                    child.was_told_to_stop = True
                    self._send(name, wire.STOP)

    def _has_locked_children(self) -> bool:
        return any(child.spec.while_locked and child.active for child in self._children.values())

    def _stop_next_stage(self) -> bool:
        """Stop the next children in shutdown order, and return whether any child is still active."""
        active = [child for child in self._children.values() if child.active]
        stage = max((child.spec.stage for child in active), default=0)
        for child in active if stage else active[-1:]:
            if child.spec.stage == stage:
                child.stop(awake_time())
        return bool(active)

    def _check_health(self) -> None:
        """Ping the children and the fork server, and kill any that has been silent for too long.

        Silence is counted in pings, not by the clock, so a suspended machine does not look like a hang.
        """
        for name, child in self._children.items():
            if child.pid is None:
                continue
            limit_s = child.spec.hang_after_s
            if child.state == "starting" and system.is_portable():
                limit_s = max(limit_s, SPAWNED_START_S)
            if child.silent_for_s >= limit_s:
                child.cause = f"hung: no answer to pings for {limit_s:g} s"
                system.send(child.pid, signal.SIGKILL)
            child.silent_for_s += self._ping_interval_s
            self._send(name, wire.PING)
        if self._fork_server_silent_for_s >= FORK_SERVER_HANG_S:
            self._fork_server.process.kill()
        self._fork_server_silent_for_s += self._ping_interval_s
        self._channel.send("ping")

    def _stop_unlocked_children(self) -> None:
        """Stop and forget each child whose `while_locked` lock is no longer held."""
        for name, child in list(self._children.items()):
            if child.spec.while_locked and not is_locked(Path(child.spec.while_locked)):
                child.stop(awake_time())
                if not child.active:
                    del self._children[name]

    def _send(self, name: str, kind: str) -> None:
        call = wire.Call(kind, float("inf"), kind, None)
        with contextlib.suppress(zmq.Again):  # the child stopped reading long ago
            self._sockets[name].send(wire.encode(call), zmq.NOBLOCK)

    def _read_children(self, ready: dict[Any, int]) -> None:
        for name, socket in self._sockets.items():
            if socket in ready:
                with contextlib.suppress(zmq.Again):
                    socket.recv(zmq.NOBLOCK)
                child = self._children[name]
                child.silent_for_s = 0
                if child.state == "starting":
                    child.state = "running"

    def _read_fork_server(self) -> None:
        self._channel.flush()
        try:
            messages = self._channel.receive()
        except EOFError:
            self._replace_fork_server()
            return
        for message in messages:
            self._fork_server_silent_for_s = 0.0
            match message:
                case ["spawned", name, pid]:
                    self._children[name].pid = pid
                    verb = "restarted" if self._children[name].restarts else "started"
                    self._log.send(f"{verb} {name} (pid {pid})")
                    self._sockets[name] = socket = dealer()
                    socket.set(zmq.IMMEDIATE, 0)  # it serves one process, so calls may queue for it
                    socket.connect(wire.address(self._directory, name))
                    self._send(name, wire.PING)
                    self._poller.register(socket, zmq.POLLIN)
                case ["exited", pid, code] if child := self._child_with(pid):
                    self._exited(child, code)

    def _exited(self, child: Child, code: int) -> None:
        self._log.send(f"{child.spec.name} (pid {child.pid}) exited with status {code}")
        if socket := self._sockets.pop(child.spec.name, None):
            self._poller.unregister(socket)
            socket.close()
        if report := child.exited(code, awake_time()):
            self._on_crash(report)

    def _child_with(self, pid: int) -> Child | None:
        return next((child for child in self._children.values() if child.pid == pid), None)

    def _attach_fork_server(self, fork_server: ForkServer) -> None:
        self._fork_server, self._channel = fork_server, fork_server.channel
        self._channel.share(self._owner_lock)
        self._channel.send("preload", self._preload)
        self._fork_server_silent_for_s = 0.0
        self._poller.register(self._channel.fileno(), zmq.POLLIN)

    def _replace_fork_server(self) -> None:
        self._end_fork_server()
        for child in self._children.values():
            if child.has_process:
                child.cause = "died with the fork server"
                self._exited(child, -signal.SIGKILL)
        self._attach_fork_server(ForkServer(self._preload, self._env))

    def _end_fork_server(self) -> None:
        self._poller.unregister(self._channel.fileno())
        self._fork_server.end(grace_s=10)

    def _release(self) -> None:
        try:
            self._end_fork_server()
            for socket in self._sockets.values():
                socket.close()
            self._mailbox.close()
            shutil.rmtree(self._directory, ignore_errors=True)
        finally:
            os.close(self._owner_lock)
            self._closed.set()


def _describe(child: Child) -> dict[str, Any]:
    return {
        "name": child.spec.name,
        "pid": child.pid,
        "state": child.state,
        "restarts": child.restarts,
        "last_crash": child.last_crash and asdict(child.last_crash),
    }
