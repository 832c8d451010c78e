"""The templates of the Markdown reports."""

from pathlib import Path

from roundtable.core.templates import Templates

REPORTS = Templates(Path(__file__).parent)
