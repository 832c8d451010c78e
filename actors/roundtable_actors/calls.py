"""The `Call` that rules are handed, and an actor that answers with their handlers."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from roundtable.core.errors import RoundtableError
from roundtable.store.rpc import Call, code_of, refusal
from roundtable_supervisor.actor import Actor
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Request
from roundtable_supervisor.wire import CallError


def call_through(client: Client) -> Call:
    def call(name: str, kind: str, body: Any, *, timeout: float = 60, request_id: str | None = None) -> Any:
        try:
            return client.call(name, kind, body, timeout=timeout, request_id=request_id)
        except CallError as error:
            raise refusal(error.code, str(error)) from None

    return call


def answer(request: Request, outcome: Any) -> None:
    if isinstance(outcome, RoundtableError):
        request.fail(code_of(outcome), str(outcome))
    else:
        request.reply(outcome)


def outcome_of(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except RoundtableError as error:
        return error
    except OSError as error:
        return RoundtableError(f"{error.filename}: {error.strerror}")


class Answering(Actor):
    """Each request has a thread. One that is sent again while it is being answered shares the answer."""

    def __init__(
        self, client: Client, handlers: Mapping[str, tuple[type[Any], Callable[[Any, str], Any]]]
    ) -> None:
        super().__init__(client)
        self._handlers, self._lock = handlers, threading.Lock()
        self._askers: dict[str, list[Request]] = {}

    def on_request(self, request: Request) -> None:
        if request.kind not in self._handlers:
            super().on_request(request)
        model, handler = self._handlers[request.kind]
        body = request.parse(model)
        with self._lock:
            if request.id not in self._askers:
                self.workers.run(
                    lambda: self._answer(request.id, outcome_of(lambda: handler(body, request.id)))
                )
            self._askers.setdefault(request.id, []).append(request)

    def _answer(self, request_id: str, outcome: Any) -> None:
        with self._lock:
            for request in self._askers.pop(request_id):
                answer(request, outcome)
