"""The text of a reply that is still arriving, for a live display."""

import re

from roundtable.core.secrets import Redactor
from roundtable.core.text import keep_end
from roundtable.providers.stream import Stream, ToolPreview

LIVE_CHARS = 4000


def live_text(stream: Stream, redact: Redactor) -> str:
    """Return the latest tool calls and the end of the reply, redacted.

    The last word is held back until it is complete, because half of a key cannot be redacted.
    """
    text = re.sub(r"(?<!\S)\S*\Z", "", keep_end(redact(stream.text), LIVE_CHARS))
    return "".join(f"  {redact(f'{tool.name} {tool.input}')}\n" for tool in stream.tools[-5:]) + text.strip()


def split_live_text(live: str) -> tuple[list[ToolPreview], str]:
    """Return the tool calls and the reply that `live_text` has joined."""
    tools = []
    while live.startswith("  "):
        line, _, live = live[2:].partition("\n")
        name, _, input = line.partition(" ")
        tools.append(ToolPreview(name=name, input=input))
    return tools, live
