"""The `Call` that rules are handed."""

from typing import Any

from roundtable.calling import Call, code_of, refusal
from roundtable.errors import RoundtableError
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
