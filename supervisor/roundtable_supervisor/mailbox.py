"""An actor's mailbox: a bounded ROUTER socket that one thread reads and any thread can reply through."""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import zmq
from pydantic import TypeAdapter, ValidationError

from roundtable_supervisor import wire
from roundtable_supervisor.client import READABLE, new_socket
from roundtable_supervisor.locks import restore_socket_directory
from roundtable_supervisor.wire import CallError

T = TypeVar("T")
_adapters: dict[type[Any], TypeAdapter[Any]] = {}


@dataclass(eq=False, frozen=True)
class Request:
    """A call that is waiting for its answer. Answer it once, now or later, from any thread."""

    id: str
    deadline: float
    kind: str
    body: Any
    _answer: Callable[["Request", wire.Reply], None]
    is_batched: bool = False

    @property
    def expired(self) -> bool:
        return time.monotonic() > self.deadline  # noqa: TID251 (the caller sends it again after a freeze)

    def parse(self, model: type[T]) -> T:
        """Validate the body as `model`, or raise a `CallError` with the code `bad_request`."""
        if model not in _adapters:
            _adapters[model] = TypeAdapter(model)
        try:
            parsed: T = _adapters[model].validate_python(self.body)
        except ValidationError as error:
            # Values are left out: a body may carry API keys.
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise CallError("bad_request", f"{self.kind}: {'; '.join(faults)}") from None
        return parsed

    def reply(self, body: Any = None) -> None:
        self._answer(self, wire.Reply(self.id, None, body))

    def fail(self, code: str, message: str) -> None:
        """Answer with an error, which the caller gets as a `CallError`."""
        self._answer(self, wire.Reply(self.id, code, message))

    def split(self) -> list["Request"]:
        """Return the requests in a batch. The batch is answered when the last of them has been."""
        replies: dict[Request, wire.Reply] = {}

        def collect(part: Request, reply: wire.Reply) -> None:
            replies.setdefault(part, reply)
            if len(replies) == len(parts):
                self.reply([(replies[each].error, replies[each].body) for each in parts])

        calls = self.parse(list[tuple[str, str, Any]])
        parts = [Request(id, self.deadline, kind, body, collect, is_batched=True) for id, kind, body in calls]
        if not parts:
            self.reply([])
        return parts


class Mailbox:
    """Receives the requests for one address. Its reading thread calls `wait` and `arrived` in turn.

    A reply is sent by the thread that produced it, because waking another thread costs more than sending. The
    socket is therefore used under a lock, and the reader polls its file descriptor, which is edge-triggered.
    """

    def __init__(self, address: str, capacity: int) -> None:
        self._address, self._capacity = address, capacity
        self._file = Path(address.removeprefix("ipc://"))
        self._socket = new_socket(zmq.ROUTER)
        self._socket.set(zmq.MAXMSGSIZE, wire.MAX_MESSAGE_BYTES)
        self._socket.set(zmq.LINGER, 0)
        self._socket.bind(address)
        self._lock = threading.Lock()
        self._callers: dict[Request, bytes] = {}
        self._is_drained = False  # its reader has found it empty, and counts on being woken
        self._wake_read, self._wake_write = os.pipe()
        os.set_blocking(self._wake_write, False)
        for end in (self._wake_read, self._wake_write):  # not in `close`: `wake` may be called later
            weakref.finalize(self, os.close, end).atexit = False
        self.poller = zmq.Poller()  # its reader may add whatever else it waits for
        self.poller.register(self._socket.fileno(), zmq.POLLIN)
        self.poller.register(self._wake_read, zmq.POLLIN)

    def wait(self, timeout_ms: int | None = None) -> dict[Any, int]:
        """Block until a request may have arrived or `wake` is called. Return what is ready in the poller."""
        ready = dict(self.poller.poll(timeout_ms if self._is_drained else 0))
        self._is_drained = False
        if self._wake_read in ready:
            os.read(self._wake_read, 2**16)
        return ready

    def wake(self) -> None:
        """Make `wait` return. Any thread may call this."""
        with contextlib.suppress(BlockingIOError):  # a full pipe wakes the reader just as well
            os.write(self._wake_write, b"!")

    def arrived(self) -> Iterator[Request]:
        """Yield the requests that have arrived, without blocking."""
        for _ in range(self._capacity):  # bounded, so that a flood cannot hold up the reader's other work
            with self._lock:
                if not self._has_more():
                    self._is_drained = True
                    return
                caller, *_, frame = self._socket.recv_multipart()
                admitted = self._admit(caller, frame)
            if admitted:
                if admitted.kind == wire.PING:
                    self.restore_socket_file()
                yield admitted

    def restore_socket_file(self) -> None:
        """Listen again if the socket's file has been removed, as by a cleaner of /tmp.

        Open connections outlive the file, so the supervisor's pings still arrive, and each leads here.
        """
        with contextlib.suppress(OSError, zmq.ZMQError):  # the next ping tries again
            if not self._file.exists():
                restore_socket_directory(self._file.parent)
                with self._lock:
                    self._is_drained = False  # binding can use up the descriptor's signal
                    self._socket.bind(self._address)

    def _has_more(self) -> bool:
        return bool(cast(int, self._socket.get(zmq.EVENTS)) & READABLE)

    def _admit(self, caller: bytes, frame: bytes) -> Request | None:
        """Decode and register a request. If it is malformed or the mailbox is full, refuse it instead."""
        try:
            request = Request(*wire.decode_call(frame), self._answer)
        except CallError as error:
            self._send(caller, wire.encode(wire.Reply("", error.code, str(error))))
            return None
        if len(self._callers) >= self._capacity:
            self._callers = {waiting: who for waiting, who in self._callers.items() if not waiting.expired}
        if len(self._callers) >= self._capacity and request.kind not in (wire.PING, wire.STOP):
            why = f"the mailbox already holds {self._capacity} requests"
            self._send(caller, wire.encode(wire.Reply(request.id, "busy", why)))
            return None
        self._callers[request] = caller
        return request

    def _answer(self, request: Request, reply: wire.Reply) -> None:
        try:
            frame = wire.encode(reply)
        except CallError as error:
            frame = wire.encode(wire.Reply(reply.id, error.code, str(error)))
        with self._lock:
            if caller := self._callers.pop(request, None):
                self._send(caller, frame)
                if self._is_drained and self._has_more():  # sending can use up the descriptor's signal
                    self._is_drained = False
                    self.wake()

    def _send(self, caller: bytes, frame: bytes) -> None:
        self._socket.send(caller, zmq.SNDMORE)
        self._socket.send(frame)

    def close(self) -> None:
        self._socket.close()
