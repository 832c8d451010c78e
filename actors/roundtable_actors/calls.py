"""The link between domain code and the actor runtime: `call_through` sends, and `HandlerActor` answers."""

import threading
from collections.abc import Callable
from typing import Any

from roundtable.core.disk import disk_error
from roundtable.core.errors import RoundtableError
from roundtable.store.rpc import Call, Handlers, error_from_wire, wire_code
from roundtable_supervisor.actor import Actor
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Request
from roundtable_supervisor.wire import CallError


def call_through(client: Client) -> Call:
    """Return a `Call` that sends requests through a client and raises refusals as `RoundtableError`."""

    def call(name: str, kind: str, body: Any, *, timeout: float = 60, request_id: str | None = None) -> Any:
        try:
            return client.call(name, kind, body, timeout=timeout, request_id=request_id)
        except CallError as error:
            raise error_from_wire(error.code, str(error)) from None

    return call


def answer(request: Request, outcome: Any) -> None:
    """Reply to a request with a result, or fail it with an error."""
    if isinstance(outcome, RoundtableError):
        request.fail(wire_code(outcome), str(outcome))
    else:
        request.reply(outcome)


def outcome_of(work: Callable[[], Any]) -> Any:
    """Run `work`, and return its result or the expected error that it raised."""
    try:
        return work()
    except RoundtableError as error:
        return error
    except OSError as error:
        return disk_error(error.errno, error.filename) or RoundtableError(
            f"{error.filename}: {error.strerror}"
        )


class HandlerActor(Actor):
    """An actor that passes each request to its handler, in a thread of its own.

    A request that is sent again while its handler is running gets the same reply.
    """

    def __init__(self, client: Client, handlers: Handlers) -> None:
        super().__init__(client)
        self._handlers, self._lock = handlers, threading.Lock()
        self._in_flight: dict[str, list[Request]] = {}

    def on_request(self, request: Request) -> None:
        if request.kind not in self._handlers:
            super().on_request(request)
        body = request.parse(self._handlers[request.kind][0])
        with self._lock:
            is_new = request.id not in self._in_flight
            self._in_flight.setdefault(request.id, []).append(request)
        if is_new:
            self.begin(request, body)

    def begin(self, request: Request, body: Any) -> None:
        """Start the work on a request, which must end in a call of `finish`."""
        handler = self._handlers[request.kind][1]
        self.workers.run(lambda: self.finish(request.id, outcome_of(lambda: handler(body, request.id))))

    def finish(self, request_id: str, outcome: Any) -> None:
        """Answer a request, and every repetition of it, with a result or an error."""
        with self._lock:
            requests = self._in_flight.pop(request_id)
        for request in requests:
            answer(request, outcome)
