"""Minimal servers that the claim benchmarks use as baselines.

Run one with `python -m scripts.benchmarks.bare NAME ARGUMENT...`.
"""

import asyncio
import contextlib
import socket
import sqlite3
import sys
from typing import Any

import msgpack
import pykka
import zmq


def no_op_tool(descriptor: str) -> None:
    """Serve an MCP tool that does nothing, with the SDK and uvicorn configured as in the gateway."""
    import mcp_types as types
    import uvicorn
    from mcp.server.lowlevel import Server
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    async def call_tool(*_: Any) -> types.CallToolResult:
        return types.CallToolResult(content=[types.TextContent(type="text", text="ok")])

    async def serve() -> None:
        server = Server("no-op", on_call_tool=call_tool, get_tool_input_schema=lambda _: {"type": "object"})
        sessions = StreamableHTTPSessionManager(server, stateless=True)
        config = uvicorn.Config(
            sessions.handle_request,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        async with sessions.run():
            await uvicorn.Server(config).serve([socket.socket(fileno=int(descriptor))])

    asyncio.run(serve())


class _Forwarder(pykka.ThreadingActor):
    def __init__(self, address: str) -> None:
        super().__init__()
        self._writer = zmq.Context.instance().socket(zmq.PUSH)
        self._writer.connect(f"{address}-writes")

    def on_receive(self, message: list[bytes]) -> None:
        caller, frame = message
        self._writer.send_multipart([caller, msgpack.packb(msgpack.unpackb(frame))])


def relay(address: str) -> None:
    """Run the first hop of the ZeroMQ baseline: a pykka actor that passes each request to the writer."""
    context, actor, poller = zmq.Context.instance(), _Forwarder.start(address), zmq.Poller()
    callers, replies = context.socket(zmq.ROUTER), context.socket(zmq.PULL)
    callers.bind(address)
    replies.connect(f"{address}-replies")
    for each in (callers, replies):
        poller.register(each, zmq.POLLIN)
    while True:
        for ready, _ in poller.poll():
            message = ready.recv_multipart()
            actor.tell(message) if ready is callers else callers.send_multipart(message)


def writer(address: str, database: str) -> None:
    """Run the second hop: insert one row for each request, with one commit for all that are waiting."""
    context, db = zmq.Context.instance(), sqlite3.connect(database)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE writes (id, body)")
    writes, replies = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    writes.bind(f"{address}-writes")
    replies.bind(f"{address}-replies")
    while True:
        batch, answers = [writes.recv_multipart()], []
        with contextlib.suppress(zmq.Again):
            while True:
                batch.append(writes.recv_multipart(zmq.NOBLOCK))
        with db:
            for caller, frame in batch:
                version, request_id, *_ = msgpack.unpackb(frame)
                db.execute("INSERT INTO writes VALUES (?, ?)", (request_id, frame))
                answers.append([caller, msgpack.packb([version, request_id, None, "ok"])])
        for answer in answers:
            replies.send_multipart(answer)


if __name__ == "__main__":
    {each.__name__: each for each in (no_op_tool, relay, writer)}[sys.argv[1]](*sys.argv[2:])
