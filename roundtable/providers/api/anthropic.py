"""The backend for Anthropic's Messages API."""

import functools
from pathlib import Path
from typing import Any

import anthropic
import httpx2

from roundtable.providers import caching
from roundtable.providers.api.exchange import api_key, base_url, exchange
from roundtable.providers.api.limits import reply_cut
from roundtable.providers.api.transport import Transport
from roundtable.providers.failures import ProviderError, cut_short, refusal
from roundtable.providers.stream import Stream
from roundtable.providers.tokens import from_anthropic
from roundtable.providers.turn import Turn

OPTIONAL = {
    "cache": "cache_control",
    "temperature": "temperature",
    "effort": r"effort|output_config(?!\.format)",
    "schema": r"output_config|schema|output format|structured output",
}
_http = anthropic.DefaultAsyncHttpxClient(**Transport(httpx2).client_options())


@functools.cache
def _client(address: str, key: str) -> anthropic.AsyncAnthropic:
    root = address.removesuffix("/messages").removesuffix("/v1")  # the SDK adds them
    return anthropic.AsyncAnthropic(
        base_url=root or None, api_key=key, max_retries=0, timeout=None, http_client=_http
    )


def answer(turn: Turn, folder: Path, stream: Stream) -> None:
    """Send the turn's prompt, and put the reply into `stream` as it arrives."""

    async def send(rejected: set[str]) -> None:
        client, stop, usage = _client(base_url(turn), api_key(turn)), None, dict[str, Any]()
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
                    details = usage.get("output_tokens_details") or {}
                    stream.reported_thinking_tokens = details.get("thinking_tokens") or 0
        if stop == "refusal":
            raise refusal(stream.text or "it gave no reason")
        if stop == "max_tokens":
            raise reply_cut(turn, stream)
        if stop == "model_context_window_exceeded":
            raise cut_short(usage.get("output_tokens", 0))
        if stop == "schema_enforcement_failed":
            raise ProviderError("invalid_output", "the reply does not match its schema")

    exchange(turn, stream, send, OPTIONAL)


def _request(turn: Turn, rejected: set[str]) -> dict[str, Any]:
    blocks = [] if "cache" in rejected else caching.cached_blocks(turn)
    request: dict[str, Any] = {
        "model": turn.model,
        "max_tokens": turn.agent.max_tokens,  # the API requires it
        "messages": [{"role": "user", "content": caching.content(turn, blocks)}],
        "stream": True,
    }
    if "temperature" not in rejected:  # the SDK has dropped it, but older models and other servers take it
        request["extra_body"] = {"temperature": turn.temperature}
    if "effort" not in rejected:
        request["output_config"] = {"effort": turn.effort}
    if "schema" not in rejected and not caching.schema_would_miss(turn, blocks):
        request.setdefault("output_config", {})["format"] = {
            "type": "json_schema",
            "schema": turn.reply_schema,
        }
    return request
