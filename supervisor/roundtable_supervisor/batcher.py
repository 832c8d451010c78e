"""Sending many calls to one actor in few messages, with no thread for each call."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from roundtable_supervisor import wire
from roundtable_supervisor.client import Client
from roundtable_supervisor.wire import CallError
from roundtable_supervisor.workers import Workers

MAX_CALLS = 64  # in one batch


class _Call(NamedTuple):
    id: str
    kind: str
    body: Any
    on_reply: Callable[[wire.Reply], None]


class Batcher:
    """Calls one actor without blocking. Calls that are made while a batch is under way share the next.

    A batch is answered as a whole, so use it only for calls that the actor answers promptly.
    """

    def __init__(self, client: Client, name: str, timeout: float) -> None:
        self._client, self._name, self._timeout = client, name, timeout
        self._workers, self._lock = Workers(), threading.Lock()
        self._waiting: list[_Call] = []
        self._is_sending = False

    def send(self, call_id: str, kind: str, body: Any, on_reply: Callable[[wire.Reply], None]) -> None:
        """Queue a call, which is retried as by `Client.call`. `on_reply` runs later, on another thread."""
        with self._lock:
            self._waiting.append(_Call(call_id, kind, body, on_reply))
            if not self._is_sending:
                self._is_sending = True
                self._workers.run(self._send_batch)

    def _send_batch(self) -> None:
        with self._lock:
            batch, self._waiting = self._waiting[:MAX_CALLS], self._waiting[MAX_CALLS:]
        parts = [(call.id, call.kind, call.body) for call in batch]
        try:
            answers = self._client.call(self._name, wire.BATCH, parts, timeout=self._timeout)
        except CallError as error:
            answers = [(error.code, str(error))] * len(batch)
        with self._lock:  # before the replies are passed on, so that the actor has work meanwhile
            self._is_sending = bool(self._waiting)
            if self._is_sending:
                self._workers.run(self._send_batch)
        for call, answer in zip(batch, answers, strict=True):
            call.on_reply(wire.Reply(call.id, *answer))
