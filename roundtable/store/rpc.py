"""How rules reach actors without knowing the runtime: they are handed a `Call`."""

import contextlib
from typing import TYPE_CHECKING, Any, Protocol

from roundtable.core.errors import BadPatch, ConfigError, Refused, RoundtableError, StoreError
from roundtable.core.secrets import Redactor

if TYPE_CHECKING:  # it brings pydantic, which a thin command does without
    from roundtable.store.writer import Command

SUPERVISOR = "supervisor"
STORAGE = "storage"
CLAIMS = "claims"
SESSIONS = "sessions"
INTEGRATOR = "integrator"
GATEWAY = "gateway"
WAIT_FOR_EVENTS = "events.wait"
AWAIT_GATEWAY = "gateway.await"
TAKE_TURN = "turn.take"
PEEK_AT_TURN = "turn.peek"
CANCEL_TURNS = "turn.cancel"

GATHER_S = 0.05  # a display lets events gather for so long, so that it does not slow down what it shows
SLOT_TIMEOUT_S = 7 * 86400  # a turn waits for a provider's slot until its run ends
_ERRORS: dict[str, type[RoundtableError]] = {
    "store": StoreError,
    "usage": ConfigError,
    "patch": BadPatch,
    "refused": Refused,
}


class Call(Protocol):
    """Ask an actor, across its restarts. Raises `RoundtableError` if it refuses or never answers."""

    def __call__(
        self, name: str, kind: str, body: Any, *, timeout: float = ..., request_id: str | None = ...
    ) -> Any: ...


def refusal(code: str, message: str) -> RoundtableError:
    """The error that a code on the wire stands for."""
    return _ERRORS.get(code, RoundtableError)(message)


def code_of(error: RoundtableError) -> str:
    return next((code for code, kind in _ERRORS.items() if isinstance(error, kind)), "refused")


def seat_name(agent: str) -> str:
    return f"seat:{agent}"


def conductor_name(run_id: str) -> str:
    return f"run:{run_id}"


def write(call: Call, redact: Redactor, command: "Command", request_id: str | None = None) -> Any:
    """The one way into the database, so the one place that has to keep keys out of it."""
    body = redact.everywhere(command.model_dump(mode="json"))
    timeout = SLOT_TIMEOUT_S if command.queue_key else 300
    return call(STORAGE, command.kind, body, timeout=timeout, request_id=request_id)


def wait_for_events(call: Call, run_id: str | None, cursor: int, timeout: float) -> None:
    """A wake-up, no more: the events themselves are read from the store."""
    with contextlib.suppress(RoundtableError):
        call(STORAGE, WAIT_FOR_EVENTS, [run_id, cursor], timeout=timeout)
