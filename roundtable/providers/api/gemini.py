"""The backend for Google's Gemini API."""

import functools
import os
import re
from pathlib import Path

import httpx2
from google import genai
from google.genai import types

from roundtable.providers.api.exchange import api_key, base_url, exchange
from roundtable.providers.api.limits import reply_cut
from roundtable.providers.api.transport import Transport
from roundtable.providers.failures import ProviderError, refusal
from roundtable.providers.stream import Stream
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import Turn

OPTIONAL = {
    "temperature": "temperature",
    "output_cap": "max_?output_?tokens",
    "thinking_level": "thinking[ _]?level",  # then a budget is tried, which Gemini 2.5 takes
    "effort": "thinking",
    "schema": "schema|json mode|mime_?type",
}
THINKING_BUDGETS = {"low": 1024, "medium": 8192, "high": 24_576}
# Reasons for stopping that are a slip of the model's, and not a refusal.
_MALFORMED = ("MALFORMED_RESPONSE", "MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
_http = httpx2.AsyncClient(**Transport(httpx2).client_options())
_unused_http = httpx2.Client(transport=httpx2.BaseTransport())  # or the SDK makes one, with every proxy


@functools.cache
def _client(address: str, key: str) -> genai.Client:
    # The SDK's own default is v1, which lacks the `-latest` aliases.
    root, version = address, None if os.environ.get("GOOGLE_GENAI_API_VERSION") else "v1beta"
    if versioned := re.fullmatch(r"(.*//.*)/(v\d+(?:alpha|beta)?\d*)", address):
        root, version = versioned.groups()
    options = types.HttpOptions(
        base_url=root or None,
        api_version=version,
        retry_options=types.HttpRetryOptions(attempts=1),
        httpx_client=_unused_http,
        httpx_async_client=_http,
    )
    return genai.Client(api_key=key, vertexai=False, http_options=options)


def answer(turn: Turn, folder: Path, stream: Stream) -> None:
    """Send the turn's prompt, and put the reply into `stream` as it arrives."""

    async def send(rejected: set[str]) -> None:
        models, finish = _client(base_url(turn), api_key(turn)).aio.models, None
        config = _config(turn, rejected)
        async for chunk in await models.generate_content_stream(
            model=turn.model, contents=turn.text, config=config
        ):
            stream.model = chunk.model_version or stream.model
            for candidate in chunk.candidates or []:
                for part in (candidate.content and candidate.content.parts) or []:
                    (stream.add_thinking if part.thought else stream.add_text)(part.text or "")
                finish = candidate.finish_reason or finish
            stream.complete = finish is not None
            if usage := chunk.usage_metadata:
                cached = usage.cached_content_token_count or 0
                stream.reported_thinking_tokens = usage.thoughts_token_count or 0
                output = (usage.candidates_token_count or 0) + stream.reported_thinking_tokens
                stream.set_usage(Tokens((usage.prompt_token_count or 0) - cached, output, cached))
            if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
                raise refusal(f"the prompt was blocked ({chunk.prompt_feedback.block_reason.value})")
        if finish and finish != types.FinishReason.STOP:
            raise _unfinished(turn, stream, finish.value)

    exchange(turn, stream, send, OPTIONAL)


def _unfinished(turn: Turn, stream: Stream, reason: str) -> ProviderError:
    if reason in ("MAX_TOKENS", "CONTINUATION"):
        return reply_cut(turn, stream)
    if reason in _MALFORMED:
        return ProviderError("invalid_output", f"the reply is malformed ({reason})")
    if reason in ("OTHER", "FINISH_REASON_UNSPECIFIED"):
        return ProviderError("transient", f"the server ended the reply early ({reason})")
    return refusal(reason)


def _config(turn: Turn, rejected: set[str]) -> types.GenerateContentConfig:
    schema = None if "schema" in rejected else turn.reply_schema
    return types.GenerateContentConfig(
        temperature=None if "temperature" in rejected else turn.temperature,
        max_output_tokens=None if "output_cap" in rejected else turn.agent.max_tokens,
        thinking_config=None if "effort" in rejected else _thinking(str(turn.effort), rejected),
        response_mime_type="application/json" if schema else None,
        response_json_schema=schema,
        automatic_continuation=False,  # or the SDK sends further requests, which no cap has allowed for
        automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
    )


def _thinking(effort: str, rejected: set[str]) -> types.ThinkingConfig:
    if "thinking_level" in rejected:
        return types.ThinkingConfig(thinking_budget=THINKING_BUDGETS[effort])
    return types.ThinkingConfig(thinking_level=types.ThinkingLevel(effort.upper()))
