"""The documents that the user adds to a run's prompts, with `context_files` or `do --context`."""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from roundtable.core.text import read_text, well_formed

MAX_DOCUMENT_CHARS = 20_000
MAX_DOCUMENT_BYTES = 16 * 2**20


class ContextFile(BaseModel):
    """One document, as the seats are shown it."""

    name: str
    text: str


def read_context_file(path: Path, warn: Callable[[str], None]) -> ContextFile:
    """Read a document. If it is too long, keep its start and warn of that."""
    name, text = well_formed(path.name), read_text(path, MAX_DOCUMENT_BYTES)
    if len(text) > MAX_DOCUMENT_CHARS:
        warn(f"only the first {MAX_DOCUMENT_CHARS:,} characters of {name} are shown")
        text = f"{text[:MAX_DOCUMENT_CHARS]}\n[... the rest is left out ...]"
    return ContextFile(name=name, text=text)
