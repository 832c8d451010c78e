"""The JSON-lines protocol for tool calls: one JSON object on each line, in both directions.

A request is `{"tool", "args"}`, and a reply is `{"ok", "result"}` or `{"ok", "error"}`.
"""

import asyncio
import contextlib
import json
import os
from typing import Any

from roundtable.client.prefork import ACTORS_MARK
from roundtable.core.errors import RoundtableError
from roundtable.gateway.dispatcher import ToolDispatcher
from roundtable.gateway.names import TOO_LARGE
from roundtable.tools.context import Caller, Context
from roundtable.workflows.debate import nesting
from roundtable_supervisor import processes

_USAGE = 'send one JSON object on each line: {"tool": NAME, "args": {...}}'


async def serve_connection(
    dispatcher: ToolDispatcher, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Answer the requests on one connection, in order, until it closes."""
    with contextlib.suppress(ConnectionError), contextlib.closing(writer):
        peer = processes.peer_pid(writer.get_extra_info("socket"))
        while (line := await _next_line(reader)) != b"":
            if line and line.isspace():
                continue
            context, reply = None, dict[str, Any]()
            try:
                name, arguments, token = _parse(line)
                caller = Caller(
                    dispatcher.seat_for_token(token) if token else None,
                    is_debating=lambda: processes.is_marked(peer, nesting.MARK),
                    is_inside_a_run=lambda: processes.is_marked(peer, ACTORS_MARK),
                    is_the_user=True,  # nobody else can open the socket
                )
                context = dispatcher.context(caller=caller)
                reply = {
                    "ok": True,
                    "result": await _use_while_connected(dispatcher, context, name, arguments, writer),
                }
            except RoundtableError as error:
                reply = {"ok": False, "error": str(error), "code": error.code}
            writer.write(json.dumps(reply).encode() + b"\n")
            await writer.drain()
            if context and not writer.is_closing():
                dispatcher.delivered(context)


async def _use_while_connected(
    dispatcher: ToolDispatcher,
    context: Context,
    name: str,
    arguments: dict[str, Any],
    writer: asyncio.StreamWriter,
) -> dict[str, Any]:
    """Run a tool, and cancel it if the client disconnects.

    The end of the client's input is not a disconnection: `echo ... | nc` still waits for the reply.
    """
    using = asyncio.ensure_future(dispatcher.use(context, name, arguments))
    while not (await asyncio.wait([using], timeout=1))[0]:
        if writer.is_closing() or _has_hung_up(writer.get_extra_info("socket").fileno()):
            using.cancel()
            raise ConnectionResetError
    return using.result()


def _has_hung_up(descriptor: int) -> bool:
    """Return whether the client can no longer read. On macOS, POLLHUP also means the end of its input."""
    try:
        os.write(descriptor, b"")
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return False


async def _next_line(reader: asyncio.StreamReader) -> bytes | None:
    """Read one line. If it is too long, skip to its end and return None."""
    fits = True
    while True:
        try:
            line = await reader.readuntil(b"\n")
        except asyncio.IncompleteReadError as end:
            line = end.partial
        except asyncio.LimitOverrunError as overrun:
            await reader.readexactly(overrun.consumed)
            fits = False
            continue
        return line if fits else None


def _parse(line: bytes | None) -> tuple[str, dict[str, Any], str | None]:
    """Return the tool name, arguments and token of a request line."""
    if line is None:
        raise RoundtableError(TOO_LARGE)
    try:
        request = json.loads(line)
    except (ValueError, RecursionError):
        raise RoundtableError(f"this is not JSON; {_USAGE}") from None
    match {"args": None, "token": None} | request if isinstance(request, dict) else None:
        case {
            "tool": str(name),
            "args": dict() | None as arguments,
            "token": str() | None as token,
            **rest,
        } if not rest:
            return name, arguments or {}, token
    raise RoundtableError(_USAGE)
