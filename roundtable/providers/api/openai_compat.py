"""The backend for OpenAI's Chat Completions API, and for the many servers that are compatible with it."""

import functools
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import httpx2
import openai

from roundtable.providers import caching
from roundtable.providers.api.exchange import api_key, base_url, exchange
from roundtable.providers.api.limits import reply_cut
from roundtable.providers.api.transport import Transport
from roundtable.providers.failures import ProviderError, cut_short, refusal
from roundtable.providers.stream import Stream
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import Turn

_Events = openai.AsyncStream[Any]
OPTIONAL = {
    "cache": r"prompt_cache|cache_control|\bcontent\b.{0,60}\b(string|array)\b",
    "temperature": "temperature",
    "max_tokens": "max_tokens",  # then max_completion_tokens is tried
    "output_cap": "max_completion_tokens",
    "effort": "effort|reasoning|thinking",
    "schema": "response_format|schema|structured output",
    "stream_options": "stream_options|include_usage",
    "stream": r"\bstream(ing)?\b",
}
# Values of `finish_reason`, from several vendors. Any other value means a whole reply.
_FILTERED = ("content_filter", "sensitive")
_WINDOW_FULL = ("model_length", "model_context_window_exceeded")
_SERVER_GAVE_UP = ("insufficient_system_resource", "error", "network_error", "abort", "aborted")
_http = openai.DefaultAsyncHttpxClient(**Transport(httpx2).client_options())


@functools.cache
def _client(address: str, key: str, is_azure: bool) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(
        base_url=address.removesuffix("/chat/completions") or None,
        api_key=key,
        default_headers={"api-key": key} if is_azure else None,
        max_retries=0,
        timeout=None,
        http_client=_http,
    )


def answer(turn: Turn, folder: Path, stream: Stream) -> None:
    """Send the turn's prompt, and put the reply into `stream` as it arrives."""

    async def send(rejected: set[str]) -> None:
        finish, refused = None, ""
        is_azure = "api-version" in parse_qs(urlsplit(turn.provider.address).query)
        client = _client(base_url(turn), api_key(turn), is_azure)
        async for chunk in _chunks(client, _request(turn, rejected)):
            stream.model = chunk.get("model") or stream.model
            for choice in chunk.get("choices") or []:
                delta = choice.get("delta") or choice.get("message") or {}
                _add_content(delta.get("content") or "", stream)
                stream.add_thinking(_text_in(delta.get("reasoning_content") or delta.get("reasoning")))
                refused += delta.get("refusal") or ""
                finish = choice.get("finish_reason") or finish
                stream.complete = bool(finish) or "message" in choice
            if usage := chunk.get("usage"):
                _count(usage, stream)
        if refused or finish in _FILTERED:
            raise refusal(refused or "a content filter stopped the reply")
        if finish == "length":
            raise reply_cut(turn, stream)
        if finish in _WINDOW_FULL:
            raise cut_short(stream.usage(None).output_tokens)
        if finish in _SERVER_GAVE_UP:
            raise ProviderError("transient", f"the server ended the reply early ({finish})")

    exchange(turn, stream, send, OPTIONAL)


def _add_content(content: Any, stream: Stream) -> None:
    """Add a message's content. It is text, or a list of parts, of which only the text parts are the reply."""
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            stream.add_text(part)
        elif part.get("type", "text") in ("text", "output_text"):
            stream.add_text(part.get("text") or "")
        elif part["type"] == "refusal":
            raise refusal(part.get("refusal") or "it gave no reason")
        else:
            stream.add_thinking(_text_in(part))


def _text_in(thinking: object) -> str:
    """Return the text of a model's thinking, which each vendor nests in its own way."""
    match thinking:
        case str():
            return thinking
        case list():
            return "".join(map(_text_in, thinking))
        case dict():
            return _text_in([thinking.get(key) for key in ("text", "thinking", "reasoning", "summary")])
    return ""


def _request(turn: Turn, rejected: set[str]) -> dict[str, Any]:
    blocks = [] if "cache" in rejected else caching.cached_blocks(turn)
    message = {"role": "user", "content": caching.content(turn, blocks)}
    request: dict[str, Any] = {"model": turn.model, "messages": [message]}
    if key := caching.routing_key(turn, blocks):
        request["prompt_cache_key"] = key
    if "cache" not in rejected and caching.takes_breakpoints(turn):
        request["prompt_cache_options"] = {"mode": "explicit"}  # or it writes every whole prompt, at a charge
    if "temperature" not in rejected:
        request["temperature"] = turn.temperature
    if "effort" not in rejected:
        request["reasoning_effort"] = turn.effort
    if "output_cap" not in rejected:
        request["max_completion_tokens" if "max_tokens" in rejected else "max_tokens"] = turn.agent.max_tokens
    if "schema" not in rejected and not caching.schema_would_miss(turn, blocks):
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
            whole = json.loads(await events.response.aread())
            if error := whole.get("error"):  # with status 200. The SDK raises the same for a streamed one
                raise openai.APIError(json.dumps(error), events.response.request, body=error)
            yield whole


def _count(usage: dict[str, Any], stream: Stream) -> None:
    prompt, details = usage.get("prompt_tokens") or 0, usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or 0
    # Some vendors leave reasoning out of completion_tokens, and bill it all the same.
    output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
    written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0  # LiteLLM's
    stream.set_usage(Tokens(prompt - cached, output, cached, written))
    output_details = usage.get("completion_tokens_details") or {}
    stream.reported_thinking_tokens = output_details.get("reasoning_tokens") or 0
    match usage:  # OpenRouter's. With the user's own vendor key, `cost` is only OpenRouter's fee.
        case {
            "cost": int(fee) | float(fee),
            "is_byok": True,
            "cost_details": {"upstream_inference_cost": int(upstream) | float(upstream)},
        }:
            stream.own_cost_usd = fee + upstream
        case {"cost": int(cost) | float(cost)}:
            stream.own_cost_usd = cost
