"""What a request must say for a vendor's prompt cache to keep, and find again, the start of its prompt.

Claude, and GPT from 5.6 on, cache only up to a marked block, and charge extra for writing. Other models
cache any prefix by themselves.
"""

import hashlib
import re
from itertools import accumulate, pairwise
from typing import Any
from urllib.parse import urlsplit

from roundtable.providers.turn import Turn

MIN_CACHED_CHARS = 4096  # no vendor caches fewer than about 1,024 tokens
WRITE_SURCHARGE = 1.25  # the price of a write, as a multiple of that of plain input
_CLAUDE_LOOKS_BACK = 20  # blocks, from each of at most four marks
_GPT_MARKS = 80  # it looks only at marked blocks, and at the last 80 of those
_GPT = re.compile(r"(?:^|/)(?:gpt-(\d+)(?:\.(\d+))?|o\d)", re.IGNORECASE)


def uses_cache(turn: Turn) -> bool:
    """Return whether the turn's prompt is worth arranging for a cache. An agent CLI manages its own."""
    return bool(turn.provider.sdk) and turn.provider.prompt_cache


def is_claude(turn: Turn) -> bool:
    """Return whether the turn goes to an API that takes Anthropic's `cache_control`."""
    sdk = turn.provider.sdk
    return sdk == "anthropic" or (sdk == "openai_compat" and "claude" in turn.model.lower())


def is_gpt(turn: Turn) -> bool:
    """Return whether the turn goes to one of the models that only OpenAI can run."""
    return turn.provider.sdk == "openai_compat" and bool(_GPT.search(turn.model))


def takes_breakpoints(turn: Turn) -> bool:
    """Return whether the turn's model takes OpenAI's `prompt_cache_breakpoint`."""
    found = _GPT.search(turn.model) if is_gpt(turn) else None
    # Azure spells version 3.5 as 35.
    return bool(found and (5, 6) <= (int(found[1] or 0), int(found[2] or 0)) < (35, 0))


def may_pay_for_writes(turn: Turn) -> bool:
    """Return whether the call may be charged for writing its prompt to a cache."""
    return takes_breakpoints(turn) or (is_claude(turn) and bool(cached_blocks(turn)))


def share_a_cache(one: Turn, other: Turn) -> bool:
    """Return whether one call can read what another has cached."""
    settings = [(each.provider_name, each.model, each.effort) for each in (one, other)]
    return settings[0] == settings[1]


def cached_blocks(turn: Turn) -> list[str]:
    """Return the prompt up to its last cache point, cut at each point that is far enough in to be cached."""
    if not (turn.cache_points and uses_cache(turn)):
        return []
    offsets = [0, *accumulate(map(len, turn.prompt))]
    ends = sorted({offsets[point] for point in turn.cache_points if offsets[point] >= MIN_CACHED_CHARS})
    text = turn.text
    return [text[start:end] for start, end in pairwise([0, *ends])]


def content(turn: Turn, blocks: list[str]) -> str | list[dict[str, Any]]:
    """Return the content of the request's one message, with `blocks` marked if the model needs that."""
    if not blocks or not (is_claude(turn) or takes_breakpoints(turn)):
        return turn.text
    parts: list[dict[str, Any]] = [{"type": "text", "text": block} for block in blocks]
    if is_claude(turn):
        step = _CLAUDE_LOOKS_BACK if len(parts) > _CLAUDE_LOOKS_BACK else 1
        for part in (parts[0], *parts[::-step][:3]):
            part["cache_control"] = {"type": "ephemeral"}
    else:
        for part in (parts[0], *parts[1 - _GPT_MARKS :]):
            part["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return [*parts, {"type": "text", "text": turn.text[sum(map(len, blocks)) :]}]


def schema_would_miss(turn: Turn, blocks: list[str]) -> bool:
    """Return whether the reply's schema would keep the call from using what other roles have cached.

    Anthropic and OpenAI put the schema before the prompt, and each role has another.
    """
    return bool(blocks) and (is_claude(turn) or is_gpt(turn))


def routing_key(turn: Turn, blocks: list[str]) -> str | None:
    """Return the key by which OpenAI and OpenRouter send prompts with one start to the same cache."""
    if blocks and (is_gpt(turn) or urlsplit(turn.provider.address).hostname == "openrouter.ai"):
        return hashlib.sha256(blocks[0].encode(errors="surrogatepass")).hexdigest()[:32]
    return None
