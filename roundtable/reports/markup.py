"""Putting the text of a user or an agent into Markdown, so that it is shown as it was written.

Text that holds any markup but code spans becomes a code span itself. Backslashes would be hard to read in a
terminal, and would not stop a forge from notifying an `@name` or from acting on "Fixes #12".
"""

import re

from roundtable.core.escape import escape_controls
from roundtable.core.templates import fence
from roundtable.core.text import one_line

_MARKUP = re.compile(
    r"[\\`*\[~$@#]|<\S|&\w+;|(?<![^\W_])_|_(?![^\W_])"  # an underscore inside a word is not markup
    r"|://|www\.|mailto:|\bGH-\d|(?<!\S):[\w+-]+:"  # links, issues and emoji
    r"|^([-+=>:|]|\d+[.)](\s|$))",  # what starts a list, a quotation, a table's rule or a heading's
    re.IGNORECASE,
)
_CODE_SPAN = re.compile(r"(?<!`)`[^`\s]([^`]*[^`\s])?`(?!`)")
_LIST_MARKER = re.compile(r"([-*+]|\d{1,9}[.)]) +(?=\S)")


def code(text: str) -> str:
    """Return a line of text as a code span."""
    text = escape_controls(text).replace("\n", "\\n")
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " if text.startswith("`") or text.endswith("`") else ""
    return f"{ticks}{space}{text}{space}{ticks}" if text else ""


def line(text: str, limit: int = 3000) -> str:
    """Return any text as one line of at most `limit` characters."""
    text = escape_controls(one_line(text, limit))
    return code(text) if _MARKUP.search(_CODE_SPAN.sub('"', text)) else text


def cell(text: str) -> str:
    """Return any text as the content of a table's cell."""
    return line(text, 2000).replace("|", "\\|")


def paragraphs(text: str) -> str:
    """Return a whole text with its lines. Of its markup, only the markers of lists are kept."""
    lines = []
    for each in map(str.strip, text.strip().split("\n")):
        marker = found[0] if (found := _LIST_MARKER.match(each)) else ""
        lines.append(f"{marker.rstrip()} {line(each[len(marker) :], len(each))}".strip())
    return "\n".join(lines)


def quotation(text: str) -> str:
    """Return a whole text as a block quotation, which sets it apart from Roundtable's own statements."""
    return "\n".join(f"> {each}".rstrip() for each in paragraphs(text).split("\n"))


def whole(text: str) -> str:
    """Return a text unchanged, spaces included: as it is if it has no markup, or else as a code block."""
    text = escape_controls(text).strip("\n").rstrip()
    return text if paragraphs(text) == text else f"{fence(text)}\n{text}\n{fence(text)}"
