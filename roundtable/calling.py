"""How rules reach actors without knowing the runtime: they are handed a `Call`."""

from typing import Any, Protocol

from roundtable.keys import Redactor
from roundtable.store.writer import Command

STORAGE = "storage"
WAIT_FOR_EVENTS = "events.wait"
TAKE_TURN = "turn.take"
CANCEL_TURNS = "turn.cancel"


class Call(Protocol):
    """Ask an actor, across its restarts. Raises `RoundtableError` if it refuses or never answers."""

    def __call__(
        self, name: str, kind: str, body: Any, *, timeout: float = ..., request_id: str | None = ...
    ) -> Any: ...


def seat_name(agent: str) -> str:
    return f"seat:{agent}"


def conductor_name(run_id: str) -> str:
    return f"run:{run_id}"


def write(call: Call, redact: Redactor, command: Command, request_id: str | None = None) -> Any:
    """The one way into the database, so the one place that has to keep keys out of it."""
    body = redact.everywhere(command.model_dump(mode="json"))
    return call(STORAGE, command.kind, body, timeout=300, request_id=request_id)
