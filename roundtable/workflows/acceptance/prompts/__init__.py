"""The prompts of the test writer, and of the seat that decides a dispute."""

from pathlib import Path

from roundtable.core.templates import Templates

PROMPTS = Templates(Path(__file__).parent)
