"""The line-JSON socket: `{"tool", "args"}` in, and `{"ok", "result" or "error"}` out, one line each."""

import asyncio
import contextlib
import json
import select
from typing import Any

from roundtable.core.errors import RoundtableError
from roundtable.gateway.dispatcher import ToolDispatcher
from roundtable.gateway.names import MAX_BODY_BYTES
from roundtable.tools.declaration import Caller, Context
from roundtable.workflows.debate import nesting
from roundtable_supervisor import procfs

_USAGE = 'send one JSON object on each line: {"tool": NAME, "args": {...}}'


async def converse(desk: ToolDispatcher, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(ConnectionError), contextlib.closing(writer):
        peer = procfs.peer_pid(writer.get_extra_info("socket"))
        while (line := await _next_line(reader)) != b"":
            if line and line.isspace():
                continue
            context, reply = None, dict[str, Any]()
            try:
                name, arguments, token = _parse(line)
                caller = Caller(
                    desk.seat_with(token) if token else None, lambda: nesting.process_is_marked(peer)
                )
                context = desk.context(caller=caller)
                reply = {"ok": True, "result": await _unless_hung_up(desk, context, name, arguments, writer)}
            except RoundtableError as error:
                reply = {"ok": False, "error": str(error)}
            writer.write(json.dumps(reply).encode() + b"\n")
            await writer.drain()
            if context and not writer.is_closing():
                desk.delivered(context)


async def _unless_hung_up(
    desk: ToolDispatcher, context: Context, name: str, arguments: dict[str, Any], writer: asyncio.StreamWriter
) -> dict[str, Any]:
    """The end of its input is no hang-up: `echo ... | nc` still waits for the reply."""
    using = asyncio.ensure_future(desk.use(context, name, arguments))
    while not (await asyncio.wait([using], timeout=1))[0]:
        if writer.is_closing() or _has_hung_up(writer.get_extra_info("socket").fileno()):
            using.cancel()
            raise ConnectionResetError
    return using.result()


def _has_hung_up(descriptor: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLHUP)
    return bool(poll.poll(0))


async def _next_line(reader: asyncio.StreamReader) -> bytes | None:
    """None for one that is too long, which is read to its end so that the next is understood."""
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
    if line is None:
        raise RoundtableError(f"the line is over the limit of {MAX_BODY_BYTES // 2**20} MiB")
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
