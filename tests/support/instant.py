"""A model for benchmarks: Chat Completions on loopback, in a process of its own, at next to no cost."""

import asyncio
import contextlib
import http.client
import json
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

REPLY_CHARS = 400
_MARK = "Point number"  # starts each reply, so that those in a prompt can be counted
_USAGE = {"prompt_tokens": 100, "completion_tokens": 100, "total_tokens": 200}


class Call(NamedTuple):
    at: float  # when it had arrived, on the monotonic clock
    replies_heard: int  # the earlier replies in its prompt


class InstantModel:
    def __init__(self, port: int) -> None:
        self._port, self.url = port, f"http://127.0.0.1:{port}/v1"

    def take_calls(self) -> list[Call]:
        """Return the calls that have arrived since this was last called."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("GET", "/calls")
            return [Call(*call) for call in json.load(connection.getresponse())]


@contextlib.contextmanager
def instant_model(*, pause_s: float = 0, never_answers: str = "") -> Iterator[InstantModel]:
    """Start the model's process. A prompt that holds the text `never_answers` is kept waiting."""
    command = [sys.executable, "-I", __file__, str(pause_s), never_answers]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield InstantModel(int(process.stdout.readline()))


class _Server:
    def __init__(self, pause_s: float, never_answers: str) -> None:
        self._pause_s, self._never_answers = pause_s, never_answers.encode()
        self._calls: list[Call] = []
        self._random = random.Random(0)

    async def serve(self) -> None:
        """Serve until standard input closes."""
        server = await asyncio.start_server(self._converse, "127.0.0.1", 0, backlog=1024)
        print(server.sockets[0].getsockname()[1], flush=True)
        await asyncio.to_thread(sys.stdin.read)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        hang_ups = (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError)
        with contextlib.suppress(*hang_ups), contextlib.closing(writer):
            while True:
                length = re.search(rb"content-length: *(\d+)", (await reader.readuntil(b"\r\n\r\n")).lower())
                if length:
                    kind, body = await self._answer(await reader.readexactly(int(length[1])))
                else:
                    kind, body, self._calls = "application/json", json.dumps(self._calls), []
                head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n"
                writer.write((head + body).encode())

    async def _answer(self, body: bytes) -> tuple[str, str]:
        self._calls.append(Call(time.monotonic(), body.count(_MARK.encode())))
        if self._never_answers and self._never_answers in body:
            await asyncio.Future()
        if self._pause_s:
            await asyncio.sleep(self._pause_s)
        request = json.loads(body)
        text = f"{_MARK} {self._random.randbytes(REPLY_CHARS // 2).hex(' ', 3)}"[:REPLY_CHARS]
        message = {"role": "assistant", "content": text}
        head: dict[str, Any] = {"id": text[13:40].replace(" ", ""), "created": 1, "model": request["model"]}
        if not request.get("stream"):
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            whole = head | {"object": "chat.completion", "choices": choices, "usage": _USAGE}
            return "application/json", json.dumps(whole)
        chunks: list[dict[str, Any]] = [
            {"choices": [{"index": 0, "delta": message}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
            {"choices": [], "usage": _USAGE},
        ]
        events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
        return "text/event-stream", "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])


if __name__ == "__main__":
    asyncio.run(_Server(float(sys.argv[1]), sys.argv[2]).serve())
