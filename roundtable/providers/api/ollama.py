"""The backend for an Ollama server, through Ollama's own API."""

import functools
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import httpx
import ollama

from roundtable.providers.api.exchange import NO_KEY, api_key, base_url, exchange
from roundtable.providers.api.limits import prompt_cut, reply_cut
from roundtable.providers.api.transport import Transport
from roundtable.providers.stream import Stream
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import Turn

OPTIONAL = {
    "estimated_window": "context (length|size)",  # then a window that is sure to be large enough is tried
    "temperature": "temperature",
    "output_cap": "num_predict",
    "effort": "think",
    "schema": "format|schema",
}
SMALLEST_WINDOW = 4096
_transport = Transport(httpx)


@functools.cache
def _client(address: str, key: str) -> ollama.AsyncClient:
    headers = {} if key == NO_KEY else {"authorization": f"Bearer {key}"}
    return ollama.AsyncClient(address.removesuffix("/v1"), headers=headers, **_transport.client_options())


def answer(turn: Turn, folder: Path, stream: Stream) -> None:
    """Send the turn's prompt, and put the reply into `stream` as it arrives."""

    async def send(rejected: set[str]) -> None:
        request = _request(turn, rejected)
        async for chunk in await _chat(_client(base_url(turn), api_key(turn)), request):
            stream.add_text(chunk.message.content or "")
            stream.add_thinking(chunk.message.thinking or "")
            if chunk.done:
                stream.complete, stream.model = True, chunk.model
                stream.set_usage(Tokens(read := chunk.prompt_eval_count or 0, chunk.eval_count or 0))
                if read >= request["options"]["num_ctx"]:  # an older server, which ignores `truncate`
                    raise prompt_cut(read)
            if chunk.done_reason == "length":
                raise reply_cut(turn, stream)

    exchange(turn, stream, send, OPTIONAL)


async def _chat(client: ollama.AsyncClient, request: dict[str, Any]) -> AsyncIterator[ollama.ChatResponse]:
    """Do what `client.chat` does. That method has no way to send `truncate`."""
    return await client._request(ollama.ChatResponse, "POST", "/api/chat", json=request, stream=True)


def _request(turn: Turn, rejected: set[str]) -> dict[str, Any]:
    options: dict[str, Any] = {"num_ctx": _window(turn, 1 if "estimated_window" in rejected else 3)}
    request: dict[str, Any] = {
        "model": turn.model,
        "messages": [{"role": "user", "content": turn.text}],
        "stream": True,
        "truncate": False,  # refuse a prompt that does not fit, which by default is cut without a word
        "options": options,
    }
    if "temperature" not in rejected:
        options["temperature"] = turn.temperature
    if "output_cap" not in rejected:
        options["num_predict"] = turn.agent.max_tokens
    if "effort" not in rejected:
        request["think"] = turn.effort
    if "schema" not in rejected:
        request["format"] = turn.reply_schema
    return request


def _window(turn: Turn, bytes_per_token: int) -> int:
    """Return a context window for the prompt and the reply. Ollama lowers it to the most that the model has.

    It is a power of two, because each new size makes Ollama reload the model.
    """
    needed = len(turn.text.encode()) // bytes_per_token + turn.agent.max_tokens
    return max(SMALLEST_WINDOW, 1 << needed.bit_length())
