"""The templates of a task that is made from an issue or from feedback, and of the reply to feedback."""

from pathlib import Path

from roundtable.core.templates import Templates

TEXTS = Templates(Path(__file__).parent)
