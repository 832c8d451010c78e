"""The link between domain code and the actor runtime: `call_through` sends, and `HandlerActor` answers."""

import threading
from collections.abc import Callable
from typing import Any

from roundtable.core.disk import disk_error
from roundtable.core.errors import RoundtableError
from roundtable.store.rpc import Call, Handlers, Send, error_from_wire, wire_code
from roundtable_supervisor.actor import Actor
from roundtable_supervisor.batcher import Batcher, Schedule
from roundtable_supervisor.client import Client
from roundtable_supervisor.clock import new_call_id
from roundtable_supervisor.mailbox import Request
from roundtable_supervisor.wire import SEND_ALONE, CallError, Reply


def call_through(client: Client) -> Call:
    """Return a `Call` that sends requests through a client and raises refusals as `RoundtableError`."""

    def call(name: str, kind: str, body: Any, *, timeout: float = 60, request_id: str | None = None) -> Any:
        try:
            return client.call(name, kind, body, timeout=timeout, request_id=request_id)
        except CallError as error:
            raise error_from_wire(error.code, str(error)) from None

    return call


def send_through(client: Client, name: str, schedule: Schedule, timeout: float = 60) -> Send:
    """Return a `Send` that sends requests to one actor in batches. `Batcher` explains `schedule`."""
    batcher = Batcher(client, name, timeout, schedule)

    def send(kind: str, body: Any, request_id: str | None, on_outcome: Callable[[Any], None]) -> None:
        def on_reply(reply: Reply) -> None:
            on_outcome(error_from_wire(reply.error, reply.body) if reply.error else reply.body)

        batcher.send(request_id or new_call_id(), kind, body, on_reply)

    return send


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
        if request.is_batched:
            raise CallError(SEND_ALONE, f"{request.kind} may take long")
        model, handler = self._handlers[request.kind]
        body = request.parse(model)
        with self._lock:
            if request.id not in self._in_flight:
                self.workers.run(
                    lambda: self._answer(request.id, outcome_of(lambda: handler(body, request.id)))
                )
            self._in_flight.setdefault(request.id, []).append(request)

    def _answer(self, request_id: str, outcome: Any) -> None:
        with self._lock:
            for request in self._in_flight.pop(request_id):
                answer(request, outcome)
