"""The backend for OpenAI's Chat Completions API, and for the many servers that are compatible with it."""

import functools
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import openai

from roundtable.providers.api.exchange import api_key, exchange, shared_http
from roundtable.providers.failures import cut_short, refusal
from roundtable.providers.stream import Stream
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import Turn

_Events = openai.AsyncStream[Any]
OPTIONAL = {
    "temperature": "temperature",
    "max_tokens": "max_tokens",  # then max_completion_tokens is tried
    "output_cap": "max_completion_tokens",
    "schema": "response_format|schema|structured output",
    "stream_options": "stream_options|include_usage",
    "stream": r"\bstream(ing)?\b",
}
_http = shared_http(openai.DefaultAsyncHttpxClient)


@functools.cache
def _client(base_url: str | None, key: str) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(
        base_url=base_url, api_key=key, max_retries=0, timeout=None, http_client=_http()
    )


def answer(turn: Turn, folder: Path, stream: Stream) -> None:
    """Send the turn's prompt, and put the reply into `stream` as it arrives."""

    async def send(rejected: set[str]) -> None:
        finish, refused = None, ""
        async for chunk in _chunks(_client(turn.provider.base_url, api_key(turn)), _request(turn, rejected)):
            stream.model = chunk.get("model") or stream.model
            for choice in chunk.get("choices") or []:
                delta = choice.get("delta") or choice.get("message") or {}
                stream.add_text(delta.get("content") or "")
                stream.add_thinking(delta.get("reasoning_content") or delta.get("reasoning") or "")
                refused += delta.get("refusal") or ""
                finish = choice.get("finish_reason") or finish
                stream.complete = bool(finish) or "message" in choice
            if usage := chunk.get("usage"):
                _count(usage, stream)
        if refused or finish == "content_filter":
            raise refusal(refused or "a content filter stopped the reply")
        if finish == "length":
            raise cut_short(turn.agent.max_tokens)

    exchange(turn, stream, send, OPTIONAL)


def _request(turn: Turn, rejected: set[str]) -> dict[str, Any]:
    request: dict[str, Any] = {"model": turn.model, "messages": [{"role": "user", "content": turn.text}]}
    if "temperature" not in rejected:
        request["temperature"] = turn.agent.temperature
    if "output_cap" not in rejected:
        request["max_completion_tokens" if "max_tokens" in rejected else "max_tokens"] = turn.agent.max_tokens
    if turn.reply_schema and "schema" not in rejected:
        schema = {"name": "reply", "strict": True, "schema": turn.reply_schema}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    if "stream" not in rejected:
        request["stream"] = True
        if "stream_options" not in rejected:
            request["stream_options"] = {"include_usage": True}
    return request


async def _chunks(client: openai.AsyncOpenAI, request: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
    """Yield the reply's chunks as plain dicts. Building the SDK's typed models would dominate the call."""
    events = await client.post(
        "/chat/completions",
        body=request,
        options={"security": {"bearer_auth": True}},
        cast_to=object,
        stream=True,
        stream_cls=_Events,
    )
    async with events:
        if "event-stream" in events.response.headers.get("content-type", ""):
            async for chunk in events:
                yield chunk
        else:  # some servers answer in one piece even when asked to stream
            yield json.loads(await events.response.aread())


def _count(usage: dict[str, Any], stream: Stream) -> None:
    prompt, details = usage.get("prompt_tokens") or 0, usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or 0
    # Some vendors leave reasoning out of completion_tokens, and bill it all the same.
    output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
    stream.set_usage(Tokens(prompt - cached, output, cached, details.get("cache_write_tokens") or 0))
    match usage:  # OpenRouter's. With the user's own vendor key, `cost` is only OpenRouter's fee.
        case {
            "cost": int(fee) | float(fee),
            "is_byok": True,
            "cost_details": {"upstream_inference_cost": int(upstream) | float(upstream)},
        }:
            stream.own_cost_usd = fee + upstream
        case {"cost": int(cost) | float(cost)}:
            stream.own_cost_usd = cost
