"""The receiving end: a bounded ROUTER socket that one thread owns and any thread can reply through."""

import contextlib
import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import zmq
from pydantic import TypeAdapter, ValidationError

from roundtable_supervisor import wire
from roundtable_supervisor.client import READABLE
from roundtable_supervisor.wire import CallError

T = TypeVar("T")
_adapters: dict[type[Any], TypeAdapter[Any]] = {}


@dataclass(eq=False, frozen=True)
class Request:
    """A call that waits for its answer. Answer it once, now or later, from any thread."""

    id: str
    deadline: float
    kind: str
    body: Any
    _answer: Callable[["Request", wire.Reply], None]

    @property
    def expired(self) -> bool:
        return time.monotonic() > self.deadline

    def parse(self, model: type[T]) -> T:
        if model not in _adapters:
            _adapters[model] = TypeAdapter(model)
        try:
            parsed: T = _adapters[model].validate_python(self.body)
        except ValidationError as error:
            # Values are left out: a body may carry keys.
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise CallError("bad_request", f"{self.kind}: {'; '.join(faults)}") from None
        return parsed

    def reply(self, body: Any = None) -> None:
        self._answer(self, wire.Reply(self.id, None, body))

    def fail(self, code: str, message: str) -> None:
        self._answer(self, wire.Reply(self.id, code, message))


class Mailbox:
    def __init__(self, address: str, capacity: int) -> None:
        self._capacity = capacity
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.ROUTER)
        self._socket.set(zmq.MAXMSGSIZE, wire.MAX_MESSAGE_BYTES)
        self._socket.set(zmq.LINGER, 0)
        self._socket.bind(address)
        self._callers: dict[Request, bytes] = {}
        self._outbox: deque[tuple[Request, bytes]] = deque()
        self._wake_read, self._wake_write = os.pipe()
        os.set_blocking(self._wake_read, False)
        os.set_blocking(self._wake_write, False)
        for end in (self._wake_read, self._wake_write):  # not in `close`: any thread may yet `wake`
            weakref.finalize(self, os.close, end).atexit = False

    def register(self, poller: zmq.Poller) -> None:
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._wake_read, zmq.POLLIN)

    def wake(self) -> None:
        with contextlib.suppress(BlockingIOError):  # a full pipe wakes the owner just as well
            os.write(self._wake_write, b"!")

    def exchange(self) -> Iterator[Request]:
        """Send the replies that are ready, then yield the requests that have come. Never blocks."""
        with contextlib.suppress(BlockingIOError):
            os.read(self._wake_read, 2**16)
        while self._outbox:
            request, frame = self._outbox.popleft()
            if caller := self._callers.pop(request, None):
                self._send(caller, frame)
        for _ in range(self._capacity):  # bounded, so that a flood cannot hold up the replies
            if not cast(int, self._socket.get(zmq.EVENTS)) & READABLE:
                return
            caller, *_, frame = self._socket.recv_multipart()
            if admitted := self._admit(caller, frame):
                yield admitted

    def _send(self, caller: bytes, frame: bytes) -> None:
        self._socket.send(caller, zmq.SNDMORE)
        self._socket.send(frame)

    def _admit(self, caller: bytes, frame: bytes) -> Request | None:
        try:
            request = Request(*wire.decode_call(frame), self._answer)
        except CallError as error:
            self._send(caller, wire.encode(wire.Reply("", error.code, str(error))))
            return None
        if len(self._callers) >= self._capacity:
            self._callers = {waiting: who for waiting, who in self._callers.items() if not waiting.expired}
        full = len(self._callers) >= self._capacity and request.kind not in (wire.PING, wire.STOP)
        self._callers[request] = caller
        if full:
            request.fail("busy", f"the mailbox already holds {self._capacity} requests")
            return None
        return request

    def _answer(self, request: Request, reply: wire.Reply) -> None:
        try:
            frame = wire.encode(reply)
        except CallError as error:
            frame = wire.encode(wire.Reply(reply.id, error.code, str(error)))
        self._outbox.append((request, frame))
        self.wake()

    def close(self) -> None:
        self._socket.close()
