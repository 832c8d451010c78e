"""The client that calls actors. A call is sent again if its actor restarts."""

import sys
import threading
import time
import uuid
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

import zmq

from roundtable_supervisor import wire
from roundtable_supervisor.clock import awake_time, new_call_id
from roundtable_supervisor.wire import CallError

BUSY_PAUSE_S = 0.02
MAX_SOCKETS = 8192  # a call in flight takes three, and ZeroMQ's own limit is 1,023
READABLE, WRITABLE = int(zmq.POLLIN), int(zmq.POLLOUT)  # arithmetic on enums is slow


def new_socket(kind: int) -> zmq.Socket[bytes]:
    """Create a socket on the process's shared ZeroMQ context."""
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
    context.set(zmq.MAX_SOCKETS, MAX_SOCKETS)  # it takes effect only before the first socket is made
    return context.socket(kind)


def dealer() -> zmq.Socket[bytes]:
    """Create a DEALER socket that reconnects quickly and queues nothing while it is disconnected."""
    socket = new_socket(zmq.DEALER)
    # Options are not set as attributes: pyzmq would then touch every generic class, and a fork copies those.
    socket.set(zmq.IMMEDIATE, 1)  # or stale calls would queue up for the restarted actor
    socket.set(zmq.LINGER, 0)
    socket.set(zmq.RECONNECT_IVL, 10)
    socket.set(zmq.RECONNECT_IVL_MAX, 250)
    return socket


class Client:
    """Calls the actors whose sockets are in one directory.

    Threads may share a client, because each call uses a connection of its own.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._idle: defaultdict[str, list[_Connection]] = defaultdict(list)
        self._lock = threading.Lock()

    def call(
        self, name: str, kind: str, body: Any = None, *, timeout: float = 60, request_id: str | None = None
    ) -> Any:
        """Send a request to the actor `name`, and return the body of its reply.

        The request is sent again, under the same id, if the actor restarts or is busy. Raises `CallError` if
        the actor refuses it or does not answer within `timeout` seconds.
        """
        call_id, give_up_at = request_id or new_call_id(), awake_time() + timeout
        with self._lock:
            idle = self._idle[name]
            connection = idle.pop() if idle else _Connection(wire.address(self.directory, name))
        try:
            reply = connection.exchange(call_id, kind, body, give_up_at)
            # An actor answers "timeout" early if a freeze has used up the deadline that it was sent.
            while reply and reply.error in ("busy", "timeout") and awake_time() + BUSY_PAUSE_S < give_up_at:
                time.sleep(BUSY_PAUSE_S)
                reply = connection.exchange(call_id, kind, body, give_up_at) or reply
        finally:
            with self._lock:
                idle.append(connection)
        if reply is None:
            raise CallError("timeout", f"{name} did not answer {kind} within {timeout:g} s")
        if reply.error:
            raise CallError(reply.error, reply.body)
        return reply.body

    def close(self) -> None:
        with self._lock:
            for idle in self._idle.values():
                while idle:
                    idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Connection:
    """A connection to one actor.

    A call in flight is lost silently when the actor dies, so a socket monitor tells us to send it again.
    """

    def __init__(self, address: str) -> None:
        self._socket = dealer()
        self._monitor = self._socket.get_monitor_socket(
            zmq.EVENT_CONNECTED | zmq.EVENT_DISCONNECTED, f"inproc://{uuid.uuid4().hex}"
        )
        self._socket.connect(address)
        self._connected = False
        self._poller = zmq.Poller()
        self._poller.register(self._monitor, zmq.POLLIN)

    def exchange(self, call_id: str, kind: str, body: Any, give_up_at: float) -> wire.Reply | None:
        """Send a call, again after each reconnection, and return its reply or None at the deadline."""
        deadline = time.monotonic() + give_up_at - awake_time()  # noqa: TID251 (processes share this clock)
        frame, sent = wire.encode(wire.Call(call_id, deadline, kind, body)), False
        while (left := give_up_at - awake_time()) > 0:
            wants_to_send = self._connected and not sent
            self._poller.register(self._socket, READABLE | (WRITABLE if wants_to_send else 0))
            ready = dict(self._poller.poll(int(min(left, 60) * 1000) + 1))
            try:
                if ready.get(self._socket, 0) & READABLE:
                    reply = wire.decode_reply(self._socket.recv(zmq.NOBLOCK))
                    if reply.id in (call_id, ""):  # no id: the server could not read the call
                        return reply
                elif self._monitor in ready:
                    event = self._monitor.recv_multipart()[0][:2]  # pyzmq's parser would import asyncio
                    self._connected = int.from_bytes(event, sys.byteorder) == zmq.EVENT_CONNECTED
                    sent = False
                elif ready:
                    self._socket.send(frame, zmq.NOBLOCK)
                    sent = True
            except zmq.Again:
                continue  # the server went away between the poll and now
        return None

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(linger=0)
        self._socket.close()
