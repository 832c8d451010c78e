"""The backend for Anthropic's Messages API."""

import functools
from pathlib import Path
from typing import Any

import anthropic

from roundtable.providers.api.exchange import api_key, exchange, shared_http
from roundtable.providers.failures import cut_short, refusal
from roundtable.providers.stream import Stream
from roundtable.providers.tokens import from_anthropic
from roundtable.providers.turn import Turn

OPTIONAL = {"temperature": "temperature", "schema": r"output_config|schema|output format|structured output"}
_http = shared_http(anthropic.DefaultAsyncHttpxClient)


@functools.cache
def _client(base_url: str | None, key: str) -> anthropic.AsyncAnthropic:
    root = base_url and base_url.rstrip("/").removesuffix("/v1")  # the SDK adds it
    return anthropic.AsyncAnthropic(
        base_url=root, api_key=key, max_retries=0, timeout=None, http_client=_http()
    )


def answer(turn: Turn, folder: Path, stream: Stream) -> None:
    """Send the turn's prompt, and put the reply into `stream` as it arrives."""

    async def send(rejected: set[str]) -> None:
        client, stop, usage = _client(turn.provider.base_url, api_key(turn)), None, dict[str, Any]()
        async with await client.messages.create(**_request(turn, rejected)) as events:
            async for typed in events:
                event = typed.to_dict(warnings=False)
                message, delta = event.get("message") or {}, event.get("delta") or {}
                stream.model = message.get("model") or stream.model
                stream.add_text(delta.get("text") or "")
                stream.add_thinking(delta.get("thinking") or "")
                stop = delta.get("stop_reason") or stop
                stream.complete = bool(stop)
                if counts := message.get("usage") or event.get("usage"):
                    usage |= {name: count for name, count in counts.items() if count}
                    stream.set_usage(from_anthropic(usage))
        if stop == "refusal":
            raise refusal(stream.text or "it gave no reason")
        if stop in ("max_tokens", "model_context_window_exceeded"):
            raise cut_short(turn.agent.max_tokens)

    exchange(turn, stream, send, OPTIONAL)


def _request(turn: Turn, rejected: set[str]) -> dict[str, Any]:
    request: dict[str, Any] = {
        "model": turn.model,
        "max_tokens": turn.agent.max_tokens,  # the API requires it
        "messages": [{"role": "user", "content": turn.text}],
        "stream": True,
    }
    if "temperature" not in rejected:  # the SDK has dropped it, but older models and other servers take it
        request["extra_body"] = {"temperature": turn.agent.temperature}
    if turn.reply_schema and "schema" not in rejected:
        request["output_config"] = {"format": {"type": "json_schema", "schema": turn.reply_schema}}
    return request
