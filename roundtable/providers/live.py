"""The text of a reply that is still arriving, for a live display."""

import re

from roundtable.core.secrets import Redactor
from roundtable.core.text import keep_end
from roundtable.providers.stream import Stream

LIVE_CHARS = 4000


def live_text(stream: Stream, redact: Redactor) -> str:
    """Return the latest tool calls and the end of the reply, redacted.

    The last word is held back until it is complete, because half of a key cannot be redacted.
    """
    text = re.sub(r"(?<!\S)\S*\Z", "", keep_end(redact(stream.text), LIVE_CHARS))
    return "".join(f"  {redact(f'{tool.name} {tool.input}')}\n" for tool in stream.tools[-5:]) + text.rstrip()
