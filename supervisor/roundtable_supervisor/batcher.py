"""Sending many calls to one actor in few messages, with no thread for each call."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from roundtable_supervisor import wire
from roundtable_supervisor.client import Client
from roundtable_supervisor.clock import new_call_id
from roundtable_supervisor.wire import CallError
from roundtable_supervisor.workers import Work, Workers

MAX_CALLS = 64  # in one batch
Schedule = Callable[[Work], object]


class _Call(NamedTuple):
    id: str
    kind: str
    body: Any
    on_reply: Callable[[wire.Reply], None]


class Batcher:
    """Calls one actor without blocking. Calls that are made while a batch is under way share the next.

    A batch is answered as a whole. So the actor refuses a call that could take long with `wire.SEND_ALONE`,
    and that call is then sent again by itself.
    """

    def __init__(self, client: Client, name: str, timeout: float, schedule: Schedule) -> None:
        """`schedule` runs each batch's callbacks on another thread, while the next batch is sent."""
        self._client, self._name, self._timeout, self._schedule = client, name, timeout, schedule
        self._workers, self._lock = Workers(), threading.Lock()
        self._waiting: list[_Call] = []
        self._is_sending = False

    def send(self, call_id: str, kind: str, body: Any, on_reply: Callable[[wire.Reply], None]) -> None:
        """Queue a call, which is retried as by `Client.call`. `on_reply` gets its reply or its error."""
        with self._lock:
            self._waiting.append(_Call(call_id, kind, body, on_reply))
            if not self._is_sending:
                self._is_sending = True
                self._workers.run(self._send_batches)

    def _send_batches(self) -> None:
        while batch := self._next_batch():
            whole = self._exchange(
                new_call_id(), wire.BATCH, [(call.id, call.kind, call.body) for call in batch]
            )
            answers = [(whole.error, whole.body)] * len(batch) if whole.error else whole.body
            self._schedule(partial(self._pass_on, batch, answers))

    def _next_batch(self) -> list[_Call]:
        with self._lock:
            batch, self._waiting = self._waiting[:MAX_CALLS], self._waiting[MAX_CALLS:]
            self._is_sending = bool(batch)
        return batch

    def _pass_on(self, batch: list[_Call], answers: list[tuple[str | None, Any]]) -> None:
        for call, (error, body) in zip(batch, answers, strict=True):
            if error in (wire.SEND_ALONE, "too_large"):  # one large call must not fail the others
                self._workers.run(partial(self._send_alone, call))
            else:
                call.on_reply(wire.Reply(call.id, error, body))

    def _send_alone(self, call: _Call) -> None:
        self._schedule(partial(call.on_reply, self._exchange(call.id, call.kind, call.body)))

    def _exchange(self, call_id: str, kind: str, body: Any) -> wire.Reply:
        try:
            result = self._client.call(self._name, kind, body, timeout=self._timeout, request_id=call_id)
        except CallError as error:
            return wire.Reply(call_id, error.code, str(error))
        return wire.Reply(call_id, None, result)
