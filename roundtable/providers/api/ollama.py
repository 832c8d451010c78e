"""The backend for an Ollama server, through Ollama's own API."""

import functools
from pathlib import Path

import ollama

from roundtable.providers.api.exchange import NO_KEY, api_key, exchange, http_options
from roundtable.providers.failures import cut_short
from roundtable.providers.stream import Stream
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import Turn

OPTIONAL = {"temperature": "temperature", "output_cap": "num_predict", "schema": "format|schema"}
SMALLEST_WINDOW = 4096


@functools.cache
def _client(address: str, key: str) -> ollama.AsyncClient:
    headers = {} if key == NO_KEY else {"authorization": f"Bearer {key}"}
    return ollama.AsyncClient(address.rstrip("/").removesuffix("/v1"), headers=headers, **http_options())


def answer(turn: Turn, folder: Path, stream: Stream) -> None:
    """Send the turn's prompt, and put the reply into `stream` as it arrives."""

    async def send(rejected: set[str]) -> None:
        options = ollama.Options(
            temperature=None if "temperature" in rejected else turn.agent.temperature,
            num_predict=None if "output_cap" in rejected else turn.agent.max_tokens,
            num_ctx=_window(turn),
        )
        async for chunk in await _client(turn.provider.address, api_key(turn)).chat(
            turn.model,
            [{"role": "user", "content": turn.text}],
            stream=True,
            format=None if "schema" in rejected else turn.reply_schema,
            options=options,
        ):
            stream.add_text(chunk.message.content or "")
            stream.add_thinking(chunk.message.thinking or "")
            if chunk.done:
                stream.complete, stream.model = True, chunk.model
                stream.set_usage(Tokens(chunk.prompt_eval_count or 0, chunk.eval_count or 0))
            if chunk.done_reason == "length":
                raise cut_short(turn.agent.max_tokens)

    exchange(turn, stream, send, OPTIONAL)


def _window(turn: Turn) -> int:
    """Return a context window that fits the prompt, since Ollama silently cuts a prompt that is too long.

    It is a power of two, because each new size makes Ollama reload the model.
    """
    needed = len(turn.text) // 3 + turn.agent.max_tokens
    return max(SMALLEST_WINDOW, 1 << needed.bit_length())
