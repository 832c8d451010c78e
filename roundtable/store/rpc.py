"""Requests to actors: their names, the `Call` interface, and `write`.

Domain code is handed a `Call`, so it does not depend on the actor runtime and can be tested without it.
"""

import contextlib
import sqlite3
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol, TypeVar, cast

from roundtable.core.codes import Code
from roundtable.core.errors import BadPatch, Bug, ConfigError, Refused, RoundtableError, StoreError
from roundtable.core.secrets import Redactor

PROTOCOL = 8  # raise it when an actor's class, its arguments or any request changes after a release

SUPERVISOR = "supervisor"
STORAGE = "storage"
CLAIMS = "claims"
SESSIONS = "sessions"
INTEGRATOR = "integrator"
GATEWAY = "gateway"
BACKLOG = "backlog"
WEB = "web"
WEB_COMMAND = "web-command"  # not an actor: the `web` command, which does the actions of the page
WAIT_FOR_EVENTS = "events.wait"
WRITE_AFTER = "store.write_after"
DISK_PROBLEM = "store.disk_problem"
AWAIT_GATEWAY = "gateway.await"
DO_ACTION = "web.do_action"
TAKE_TURN = "turn.take"
PEEK_AT_TURN = "turn.peek"
CANCEL_TURNS = "turn.cancel"
INTERRUPT_TURN = "turn.interrupt"

GATHER_S = 0.05  # how long a watcher pauses between reads of events, so that it does not slow the run
WRITE_TIMEOUT_S = 300
SLOT_TIMEOUT_S = 7 * 86400  # in effect, a model call waits for a provider's slot until its run ends
# The error classes that survive being sent to another process. Any other class arrives as `Refused`.
_ERRORS: dict[str, type[RoundtableError]] = {
    "store": StoreError,
    "usage": ConfigError,
    "patch": BadPatch,
    "bug": Bug,
    "refused": Refused,
}


R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


# By kind of request: the type that its body is parsed as, and a function of the body and the request id.
Handlers = Mapping[str, tuple[type[Any], Callable[[Any, str], object]]]


class Call(Protocol):
    """A function that sends a request to an actor and returns the reply.

    It retries across the actor's restarts, and raises `RoundtableError` if the actor refuses or never
    answers.
    """

    def __call__(
        self, name: str, kind: str, body: Any, *, timeout: float = ..., request_id: str | None = ...
    ) -> Any: ...


class Send(Protocol):
    """A function that sends a request to one actor, and does not wait. It retries as a `Call` does.

    `on_outcome` gets the reply, or a `RoundtableError`.
    """

    def __call__(
        self, kind: str, body: Any, request_id: str | None, on_outcome: Callable[[Any], None]
    ) -> None: ...


class ReturnsReply(Protocol[R_co]):
    """A `writer.Command`, seen as generic in the return type of its `apply`, so that `write` is typed."""

    kind: ClassVar[str]

    @property
    def queue_key(self) -> str | None: ...

    def apply(self, db: sqlite3.Connection, now: float) -> R_co: ...

    def to_json(self) -> dict[str, Any]: ...

    def parse_reply(self, stored: object) -> object: ...


class Write(Protocol):
    """The function `write`, with its `call` and its redactor already given."""

    def __call__(self, command: ReturnsReply[R], request_id: str | None = None) -> R: ...


def wire_code(error: RoundtableError) -> str:
    """Encode an error's class and code as `CLASS:CODE`, for sending to another process."""
    name = next((name for name, error_class in _ERRORS.items() if isinstance(error, error_class)), "refused")
    return f"{name}:{error.code}"


def error_from_wire(encoded: str, message: str) -> RoundtableError:
    """Rebuild the error that `wire_code` encoded. The actor runtime's own errors become `RoundtableError`."""
    name, _, code = encoded.partition(":")
    return _ERRORS.get(name, RoundtableError)(message, code=cast(Code, code or "failed"))


def seat_name(agent: str) -> str:
    """Return the name of the actor that makes an agent's model calls."""
    return f"seat:{agent}"


def runner_name(run_id: str) -> str:
    """Return the name of the actor that runs a run."""
    return f"run:{run_id}"


def notifier_name(run_id: str, epoch: str = "") -> str:
    """Return the name of the actor that sends a run's notifications, or those of one of its epochs."""
    return f"notify:{run_id}@{epoch}" if epoch else f"notify:{run_id}"


def write(call: Call, redact: Redactor, command: ReturnsReply[R], request_id: str | None = None) -> R:
    """Have the writer apply a command, and return its reply. A repeated `request_id` gets the first reply.

    Every write passes through here, so this is where secrets are kept out of the database.
    """
    body = redact.everywhere(command.to_json())
    timeout = SLOT_TIMEOUT_S if command.queue_key else WRITE_TIMEOUT_S
    reply = call(STORAGE, command.kind, body, timeout=timeout, request_id=request_id)
    return cast(R, command.parse_reply(reply))


def redacting(call: Call, redact: Redactor) -> Call:
    """Return a `Call` that removes secrets from each request before it sends it."""

    def redacted_call(name: str, kind: str, body: Any, **options: Any) -> Any:
        return call(name, kind, redact.everywhere(body), **options)

    return redacted_call


def wait_for_events(call: Call, run_id: str | None, cursor: int, timeout: float) -> None:
    """Block until a run, or any run, has an event after `cursor`, or until the timeout.

    It only wakes the caller, who then reads the events from the store.
    """
    with contextlib.suppress(RoundtableError):
        call(STORAGE, WAIT_FOR_EVENTS, [run_id, cursor], timeout=timeout)
