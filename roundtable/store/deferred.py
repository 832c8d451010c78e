"""Writes that are put off, so that they share a commit with the next write."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from roundtable.core.secrets import Redactor
from roundtable.store.rpc import STORAGE, WRITE_AFTER, WRITE_TIMEOUT_S, Call, ReturnsReply
from roundtable_supervisor.clock import new_call_id


class DeferredWrite(NamedTuple):
    """A command that is ready to be sent. It has its request id, so it is applied once, whoever sends it."""

    request_id: str
    kind: str
    body: dict[str, Any]

    @classmethod
    def of(cls, command: ReturnsReply[object], redact: Redactor) -> Self:
        return cls(new_call_id(), command.kind, redact.everywhere(command.to_json()))

    def send(self, call: Call) -> None:
        call(STORAGE, self.kind, self.body, timeout=WRITE_TIMEOUT_S, request_id=self.request_id)


class WriteAfter(NamedTuple):
    """A request for a command, and for the deferred writes that come before it in the same commit.

    Those are committed even if the command must wait for a slot. If one is refused, so is the request.
    """

    deferred: Sequence[DeferredWrite]
    kind: str
    body: dict[str, Any]


def after(deferred: Sequence[DeferredWrite], call: Call) -> Call:
    """Return a `Call` to the writer that sends these deferred writes along with its command."""

    def call_after(name: str, kind: str, body: Any, **options: Any) -> Any:
        return call(name, WRITE_AFTER, WriteAfter(deferred, kind, body), **options)

    return call_after if deferred else call
