"""The backend for Google's Gemini API."""

import functools
from pathlib import Path

import httpx
from google import genai
from google.genai import types

from roundtable.providers.api.exchange import api_key, exchange, shared_http
from roundtable.providers.failures import cut_short, refusal
from roundtable.providers.stream import Stream
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import Turn

OPTIONAL = {
    "temperature": "temperature",
    "output_cap": "max_?output_?tokens",
    "schema": "schema|json mode|mime_?type",
}
_http = shared_http(httpx.AsyncClient)


@functools.cache
def _client(base_url: str | None, key: str) -> genai.Client:
    options = types.HttpOptions(
        base_url=base_url and base_url.rstrip("/").removesuffix("/v1beta"),  # the SDK adds it
        retry_options=types.HttpRetryOptions(attempts=1),
        httpx_async_client=_http(),
    )
    return genai.Client(api_key=key, vertexai=False, http_options=options)


def answer(turn: Turn, folder: Path, stream: Stream) -> None:
    """Send the turn's prompt, and put the reply into `stream` as it arrives."""

    async def send(rejected: set[str]) -> None:
        models, finish = _client(turn.provider.base_url, api_key(turn)).aio.models, None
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
                output = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
                stream.set_usage(Tokens((usage.prompt_token_count or 0) - cached, output, cached))
            if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
                raise refusal(f"the prompt was blocked ({chunk.prompt_feedback.block_reason.value})")
        if finish == types.FinishReason.MAX_TOKENS:
            raise cut_short(turn.agent.max_tokens)
        if finish and finish != types.FinishReason.STOP:
            raise refusal(finish.value)

    exchange(turn, stream, send, OPTIONAL)


def _config(turn: Turn, rejected: set[str]) -> types.GenerateContentConfig:
    schema = None if "schema" in rejected else turn.reply_schema
    return types.GenerateContentConfig(
        temperature=None if "temperature" in rejected else turn.agent.temperature,
        max_output_tokens=None if "output_cap" in rejected else turn.agent.max_tokens,
        response_mime_type="application/json" if schema else None,
        response_json_schema=schema,
        automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
    )
