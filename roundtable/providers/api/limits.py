"""The errors for a reply or a prompt that was cut at one of the model's limits."""

from roundtable.providers.failures import CutShort, ProviderError, cut_short
from roundtable.providers.stream import Stream
from roundtable.providers.turn import Turn

_WINDOWS = [2**power for power in range(10, 21)]
_TEMPLATE_TOKENS = 8  # a cut prompt's count may differ from the window by this much
_MAX_CHARS_PER_TOKEN = 6  # prose and code have about four


def reply_cut(turn: Turn, stream: Stream) -> ProviderError:
    """Return the error for a reply that reached `max_tokens`. It says whether thinking took the room."""
    limit, text = turn.agent.max_tokens, stream.text.lstrip()
    # Some vendors hide the thinking, and some servers leave it in the text.
    if text and not text.startswith("<think>") and stream.thinking_tokens < limit / 10:
        return cut_short(limit)
    what = f"the reply was cut off at {limit} tokens, which the model's thinking counts against"
    advice = "Raise the agent's max_tokens, or lower its effort"
    if turn.with_more_room().agent.max_tokens > limit:
        return CutShort("invalid_output", what, advice=advice, code="cut_while_thinking")
    return CutShort("rejected", what, advice=advice)


def prompt_cut(tokens_read: int) -> ProviderError:
    """Return the error for a reply to a prompt of which the server dropped a part."""
    return ProviderError(
        "rejected",
        f"the server cut the prompt to {tokens_read:,} tokens to fit the model's context window",
        advice="Lower the agent's context_chars, or use a larger window (for Ollama, `sdk: ollama` sets it)",
        code="context_overflow",
    )


def require_whole_prompt(turn: Turn, stream: Stream) -> None:
    """Raise `ProviderError` if the server cut the prompt and did not say so, as Ollama does.

    The sign is a count of input tokens that is the size of a usual window, and far too low for the prompt.
    """
    usage = stream.usage(None)
    read = usage.input_tokens + usage.cached_tokens
    fills_a_window = any(abs(read - window) <= _TEMPLATE_TOKENS for window in _WINDOWS)
    if fills_a_window and len(" ".join(turn.text.split())) > read * _MAX_CHARS_PER_TOKEN:
        raise prompt_cut(read)
