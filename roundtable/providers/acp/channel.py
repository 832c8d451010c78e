"""The running agent's standard streams, as a transport for the SDK.

The SDK's own transport starts the program itself, and reads without limit. Here the program runs as every
CLI does, on a thread, and sockets carry its streams to the event loop.
"""

import asyncio
import contextlib
import json
import re
import socket
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any

from roundtable.core.text import keep_end
from roundtable.providers.failures import ProviderError
from roundtable.providers.process import MAX_LINE_BYTES, Exit

MAX_MESSAGES = 500_000
MAX_OTHER_BYTES = 2**20  # of output that is not a message, such as a banner or a log
_OBJECT_START = re.compile(rb'\{\s*"')

# Runs the agent to its end, given its input's descriptor, a reader of its output and a check.
RunAgent = Callable[[int, Callable[[bytes], None], Callable[[], None]], Exit]


class _Stopped(Exception):
    """Ends the agent's process tree."""


def parse_message(line: bytes) -> dict[str, Any] | None:
    """Return the JSON-RPC message on a line, or None. A banner with no newline may come before it."""
    if not (found := _OBJECT_START.search(line)):
        return None
    try:
        message = json.loads(line[found.start() :].decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    if message.get("jsonrpc") != "2.0" or not isinstance(message.get("method", ""), str):
        return None
    if not isinstance(error := message.get("error") or {}, dict):
        message["error"] = {"message": str(error)}
    return dict(message)


class Channel:
    """Sends messages to the agent, and receives its messages. It implements the SDK's `Transport`."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, ended: asyncio.Future[Exit]
    ) -> None:
        self._reader, self._writer, self.ended = reader, writer, ended
        self.messages = self._other_bytes = 0
        self.other_output = ""  # the end of what it printed apart from messages
        self.overflow: str | None = None  # the limit that its output has passed
        self.on_result: Callable[[dict[str, Any]], None] = lambda _: None  # sees the keys that the SDK drops

    async def send(self, message: dict[str, Any]) -> None:
        if not self._writer.is_closing():
            self._writer.write(f"{json.dumps(message)}\n".encode())

    async def receive(self) -> dict[str, Any] | None:
        while line := await self._next_line():
            if message := parse_message(line):
                self.messages += 1
                await asyncio.sleep(0)  # so that the last message is handled first, and limits are checked
                if isinstance(result := message.get("result"), dict):
                    self.on_result(result)
                return message
            self._other_bytes += len(line)
            self.other_output = keep_end(self.other_output + line[-500:].decode(errors="replace"), 500)
        return None

    async def close(self) -> None:
        """End the agent's input, which asks it to exit."""
        self._writer.close()

    async def _next_line(self) -> bytes:
        if self.messages > MAX_MESSAGES:
            self.overflow = f"it sent over {MAX_MESSAGES:,} messages"
        elif self._other_bytes > MAX_OTHER_BYTES:
            self.overflow = f"it printed over {MAX_OTHER_BYTES // 2**20} MiB that is not ACP"
        else:
            try:
                return await self._reader.readline()
            except ValueError:
                self.overflow = f"a line of its output is over {MAX_LINE_BYTES // 2**20} MiB"
        return b""


@contextlib.asynccontextmanager
async def open_channel(run_agent: RunAgent) -> AsyncIterator[Channel]:
    """Start the agent. When the block ends, none of its processes is left."""
    (stdin, our_input), (stdout, our_output) = socket.socketpair(), socket.socketpair()
    stopping = threading.Event()

    def check() -> None:
        if stopping.is_set():
            raise _Stopped

    def on_stdout(chunk: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # the block has ended
            stdout.sendall(chunk)

    def run() -> Exit:
        with stdin, stdout:
            return run_agent(stdin.fileno(), on_stdout, check)

    _, writer = await asyncio.open_connection(sock=our_input)
    reader, output = await asyncio.open_connection(sock=our_output, limit=MAX_LINE_BYTES)
    ended = asyncio.ensure_future(asyncio.to_thread(run))
    try:
        yield Channel(reader, writer, ended)
    finally:
        stopping.set()
        output.transport.abort()
        writer.transport.abort()
        with contextlib.suppress(_Stopped, ProviderError):
            await ended
