"""The prompts of a review."""

from pathlib import Path

from roundtable.core.templates import Templates

PROMPTS = Templates(Path(__file__).parent)
