"""Whose model a seat runs, so that its work can be reviewed by another's."""

import re

from roundtable.providers.turn import Turn

_MODELS = {
    "anthropic": r"claude|\b(opus|sonnet|haiku)\b",
    "openai": r"gpt|codex|\bo\d\b",
    "google": r"gemini|gemma",
    "xai": r"grok",
}
_BACKENDS = {
    "claude": "anthropic",
    "anthropic": "anthropic",
    "codex": "openai",
    "openai_compat": "openai",
    "gemini": "google",
    "agy": "google",
    "grok": "xai",
}


def vendor_of(turn: Turn) -> str:
    """Where neither the model nor the backend tells, each provider counts as a vendor of its own."""
    for vendor, pattern in _MODELS.items():
        if re.search(pattern, turn.model, re.IGNORECASE):
            return vendor
    backend = "" if turn.provider.base_url else turn.provider.cli or turn.provider.sdk or ""
    return _BACKENDS.get(backend, f"provider {turn.provider_name}")
