"""The stdio bridge: each JSON-RPC line becomes a POST to the gateway, and is sent again if that restarts.

Messages are passed on unchanged, so the bridge works with whichever revision of MCP its two ends use.
"""

import asyncio
import contextlib
import json
import signal
import sys
import threading
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import httpx

from roundtable.core.errors import Interrupted, RoundtableError
from roundtable.gateway.bridge_session import BridgeSession
from roundtable.gateway.discovery import GatewayFinder, GatewayUnavailable
from roundtable.gateway.names import CALL_HEADER, MAX_BODY_BYTES, NAMES_HEADER, TOO_LARGE
from roundtable_supervisor.clock import awake_time

RESTART_S = 60.0  # how long a call waits for a gateway that has gone
DRAIN_S = 10.0  # for calls in flight when the input ends
MAX_LINE_BYTES = 128 * 2**20  # a request up to this size is read, so that its refusal can carry its id
_PARSE_ERROR, _INVALID_REQUEST, _UNAVAILABLE = -32700, -32600, -32000
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
Message = dict[str, Any]


class Bridge:
    """An MCP server on stdin and stdout that forwards every message to the HTTP gateway."""

    def __init__(self, finder: GatewayFinder, say: Callable[[str], None], plain_names: bool) -> None:
        self._option_headers = {NAMES_HEADER: "plain"} if plain_names else {}
        self._finder, self._say = finder, say
        self._version: str | None = None  # as `initialize` settled it
        self._session: BridgeSession | None = None  # created with the first message
        self._in_flight: dict[asyncio.Task[None], Any] = {}

    async def run(self) -> int:
        """Forward messages until the input ends or a signal arrives, and return the exit status.

        Claude Code ends its MCP servers with a signal.
        """
        relaying = asyncio.create_task(self._relay())
        for signum in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signum, relaying.cancel)
        try:
            await relaying
        except asyncio.CancelledError:
            return Interrupted.exit_status
        finally:
            if self._session:
                await self._session.end()
        return 0

    async def _relay(self) -> None:
        await self._finder.require_gateway()
        async for line in _input_lines():
            self._handle_line(line)
        if self._in_flight:
            await asyncio.wait(self._in_flight, timeout=DRAIN_S)

    def _handle_line(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            _write(
                _error(None, _PARSE_ERROR, TOO_LARGE if len(line) > MAX_BODY_BYTES else "this is not JSON")
            )
            return
        if not isinstance(message, dict):
            _write(_error(None, _INVALID_REQUEST, "send one JSON-RPC message on each line"))
        elif len(line.rstrip()) > MAX_BODY_BYTES:
            if _is_request(message):
                _write(_error(message["id"], _INVALID_REQUEST, TOO_LARGE))
        elif message.get("method") == "notifications/cancelled":  # over HTTP, close the request
            for task, request_id in self._in_flight.items():
                if request_id == _params(message).get("requestId"):
                    task.cancel()
        else:
            task = asyncio.create_task(self._forward(message, line))
            self._in_flight[task] = message.get("id")
            task.add_done_callback(self._in_flight.pop)

    async def _forward(self, message: Message, line: bytes) -> None:
        """Send one message to the gateway, retrying for a while if the gateway is unavailable."""
        client_info = _params(message).get("clientInfo") or _meta(message).get(_CLIENT_KEY)
        session = self._session = self._session or BridgeSession(self._finder, client_info)
        await session.wait_until_registered()
        headers = (
            self._routing(message) | session.headers | self._option_headers | {CALL_HEADER: uuid.uuid4().hex}
        )
        progress, gone_since = _Progress(), None
        try:
            while True:
                began = awake_time()
                try:
                    return await self._post(message, line, headers, progress)
                except GatewayUnavailable as gone:
                    if gone_since is None or awake_time() - began > 5:  # it came back, and has gone again
                        gone_since = awake_time()
                        self._say(f"waiting for the gateway: {gone}")
                    if awake_time() - gone_since > RESTART_S:
                        raise RoundtableError(f"{gone}. Run `roundtable start`, and call again") from None
                    await asyncio.sleep(0.1)
        except RoundtableError as error:
            self._say(f"error: {error}")
            if _is_request(message):
                _write(_error(message["id"], _UNAVAILABLE, str(error)))

    async def _post(
        self, message: Message, line: bytes, headers: Mapping[str, str], progress: "_Progress"
    ) -> None:
        gateway = self._finder.find()
        headers = {**headers, **self._finder.key_header()}  # a restarted gateway has a new key
        try:
            async with gateway.client.stream("POST", gateway.url, content=line, headers=headers) as response:
                if response.status_code == 421 and self._finder.uses_project_gateway:
                    raise GatewayUnavailable(f"{gateway.url} now serves another project")
                async for reply in _messages_in(response):
                    if "method" in reply:
                        _write(progress.renumber(reply))
                    elif _is_request(message):
                        if message["method"] == "initialize":
                            self._version = reply.get("result", {}).get("protocolVersion")
                        return _write(reply | {"id": message["id"]})
        except httpx.TransportError as error:
            raise GatewayUnavailable(f"{gateway.url}: {error or type(error).__name__}") from None
        if _is_request(message):
            raise GatewayUnavailable(f"{gateway.url} hung up")
        return None

    def _routing(self, message: Message) -> dict[str, str]:
        """Return the `mcp-*` headers for a message.

        From MCP revision 2026-07-28 on, each message names its revision, and the headers repeat the message's
        method and tool name.
        """
        if _VERSION_KEY in (meta := _meta(message)):
            route = {"protocol-version": meta[_VERSION_KEY], "method": message.get("method")}
            route["name"] = _params(message).get("name")
        else:
            route = {"protocol-version": self._version if message.get("method") != "initialize" else None}
        return {
            f"mcp-{key}": value.strip()
            for key, value in route.items()
            if isinstance(value, str) and value.isascii() and value.isprintable()
        }


class _Progress:
    """Keeps a call's progress numbers rising, as MCP requires. A restarted gateway counts from 1 again."""

    latest = 0.0

    def renumber(self, notification: Message) -> Message:
        if notification["method"] == "notifications/progress":
            self.latest = max(notification["params"]["progress"], self.latest + 1)
            notification["params"]["progress"] = self.latest
        return notification


async def _messages_in(response: httpx.Response) -> AsyncIterator[Message]:
    """Yield the JSON-RPC messages in a response, which is an event stream or plain JSON."""
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        rest = b""
        async for chunk in response.aiter_bytes():  # not by lines: httpx also breaks them at U+2028
            *lines, rest = (rest + chunk).split(b"\n")
            for data in (line[5:] for line in lines if line.startswith(b"data:") and line[5:].strip()):
                yield json.loads(data)
        return
    body: Any = (await response.aread()).decode(errors="replace")
    with contextlib.suppress(ValueError):
        body = json.loads(body)
    if isinstance(body, dict) and "jsonrpc" in body:
        yield body
    elif response.status_code != 202:
        why = body.get("error", body) if isinstance(body, dict) else body
        raise RoundtableError(f"the gateway answered {response.status_code}: {str(why)[:300]}")


async def _input_lines() -> AsyncIterator[bytes]:
    """Yield the lines of stdin. A thread reads them, since an event loop cannot wait on a regular file."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        with contextlib.suppress(RuntimeError), open(0, "rb", closefd=False) as stream:
            while line := stream.readline(MAX_LINE_BYTES):
                rest = line
                while len(rest) == MAX_LINE_BYTES and not rest.endswith(b"\n"):
                    rest = stream.readline(MAX_LINE_BYTES)
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        if line.strip():
            yield line


def _params(message: Message) -> Message:
    params = message.get("params")
    return params if isinstance(params, dict) else {}


def _meta(message: Message) -> Message:
    meta = _params(message).get("_meta")
    return meta if isinstance(meta, dict) else {}


def _is_request(message: Message) -> bool:
    return "id" in message and "method" in message


def _error(request_id: Any, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}}


def _write(message: Message) -> None:
    with contextlib.suppress(BrokenPipeError):  # the input ends next
        sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
        sys.stdout.buffer.flush()
