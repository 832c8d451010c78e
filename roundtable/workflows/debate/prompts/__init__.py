"""The prompts of a debate, and the layout of its summary."""

from pathlib import Path

from roundtable.core.templates import Templates

PROMPTS = Templates(Path(__file__).parent)
