"""The wire format of calls and replies, and the socket addresses of actors."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

VERSION = 1
MAX_MESSAGE_BYTES = 64 * 2**20

SUPERVISOR = "supervisor"
PING = "$ping"
STOP = "$stop"
BATCH = "$batch"  # its body is a list of (id, kind, body), and its reply a list of (error, body)
SEND_ALONE = "send_alone"  # the error for a call that would hold up the rest of its batch


class CallError(Exception):
    """A call was refused or not answered. The runtime's codes: bad_request, busy, timeout, too_large."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Call(NamedTuple):
    """A request to an actor, as it is sent."""

    id: str
    deadline: float  # on the monotonic clock, which the processes of one machine share
    kind: str
    body: Any


class Reply(NamedTuple):
    """An actor's answer to the call with the same id."""

    id: str
    error: str | None  # a code; the body is then the message
    body: Any


def encode(envelope: Call | Reply) -> bytes:
    """Serialise a call or a reply. Raise `CallError` if it is too large."""
    frame: bytes = msgpack.packb([VERSION, *envelope])
    # Past its limit ZeroMQ only hangs up, so the sender has to check.
    if len(frame) > MAX_MESSAGE_BYTES:
        raise CallError(
            "too_large", f"a message of {len(frame)} bytes is over the limit of {MAX_MESSAGE_BYTES}"
        )
    return frame


def decode_call(frame: bytes) -> Call:
    match _fields(frame):
        case [str(call_id), float(deadline), str(kind), body]:
            return Call(call_id, deadline, kind, body)
    raise CallError("bad_request", "the message is not a call")


def decode_reply(frame: bytes) -> Reply:
    match _fields(frame):
        case [str(call_id), str() | None as error, body]:
            return Reply(call_id, error, body)
    raise CallError("bad_request", "the message is not a reply")


def _fields(frame: bytes) -> list[Any]:
    try:
        message = msgpack.unpackb(frame)
    except (ValueError, TypeError) as error:
        raise CallError("bad_request", f"the message is not msgpack: {error}") from None
    if not isinstance(message, list) or message[:1] != [VERSION]:
        raise CallError("bad_request", f"the message is not of protocol version {VERSION}")
    return message[1:]


def address(directory: Path, name: str) -> str:
    """Return the ZeroMQ address of the actor with this name."""
    # Hashed, because a name can hold anything and a socket path only about 100 bytes.
    return f"ipc://{directory}/{hashlib.sha256(name.encode()).hexdigest()[:16]}"
