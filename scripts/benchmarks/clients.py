"""Load generators whose clients each keep one claim in flight. They are minimal, as they share the CPUs."""

import asyncio
import contextlib
import itertools
import json
import re
import time

import zmq

from roundtable.table import rpc
from roundtable_supervisor import wire
from roundtable_supervisor.clock import new_call_id

MCP_REVISION = "2026-07-28"
_TIMEOUT_S = 60
_numbers = itertools.count()


def file_numbered(number: int) -> str:
    return f"src/part{number % 97}/module{number}.py"


def _free_file() -> str:
    """Return the resource id of a file that nobody has claimed yet."""
    return f"file:{file_numbered(10**6 + next(_numbers))}"


def rate_over_zeromq(address: str, clients: int, seconds: float) -> float:
    """Take claims over ZeroMQ for `seconds`, and return the number answered each second."""

    def ask(socket: zmq.Socket[bytes]) -> None:
        body = {"agent_id": names[socket], "wanted": [{"resource_id": _free_file()}]}
        call = wire.Call(new_call_id(), time.monotonic() + _TIMEOUT_S, rpc.TAKE, body)
        socket.send(wire.encode(call))

    with contextlib.ExitStack() as stack:
        context, poller, answered = zmq.Context.instance(), zmq.Poller(), 0
        names = {stack.enter_context(context.socket(zmq.DEALER)): f"agent-{n}" for n in range(clients)}
        began = time.perf_counter()
        for socket in names:
            socket.connect(address)
            poller.register(socket, zmq.POLLIN)
            ask(socket)
        while poller.sockets:
            ready = poller.poll(_TIMEOUT_S * 1000)
            assert ready, f"{address} does not answer"
            for socket, _ in ready:
                reply = wire.decode_reply(socket.recv())
                assert not reply.error, reply
                answered += 1
                ask(socket) if time.perf_counter() < began + seconds else poller.unregister(socket)
        return answered / (time.perf_counter() - began)


def rate_over_mcp(port: int, clients: int, seconds: float) -> float:
    """Take claims over MCP for `seconds`, and return the number answered each second."""

    async def client(name: str) -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer):
            answered = 0
            while time.perf_counter() < began + seconds:
                writer.write(_claim_request(port, name))
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"content-length: (\d+)", head)
                body = await (
                    reader.readexactly(int(length[1])) if length else reader.readuntil(b"0\r\n\r\n")
                )
                assert b'"result"' in body, body
                assert b'"isError":true' not in body, body
                answered += 1
            return answered

    async def all_clients() -> list[int]:
        async with asyncio.timeout(seconds + _TIMEOUT_S):
            return await asyncio.gather(*(client(f"agent-{number}") for number in range(clients)))

    began = time.perf_counter()
    return sum(asyncio.run(all_clients())) / (time.perf_counter() - began)


def _claim_request(port: int, agent: str) -> bytes:
    params = {
        "name": "resource.claim",
        "arguments": {"agent_id": agent, "resource_id": _free_file()},
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": MCP_REVISION,
            "io.modelcontextprotocol/clientCapabilities": {},
        },
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    return (
        f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAccept: application/json, text/event-stream\r\n"
        f"MCP-Protocol-Version: {MCP_REVISION}\r\nMcp-Method: tools/call\r\nMcp-Name: resource.claim\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()
