"""Rendering an agent's Markdown. HTML in it stays text, and nothing in it makes the browser load anything."""

import functools

from markdown_it import MarkdownIt
from markupsafe import Markup

from roundtable.core.escape import escape_controls

_LINK_SCHEMES = ("http://", "https://", "mailto:")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_LINK_SCHEMES)


_PARSER = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["image", "reference"])  # a link's definition would be hidden from the reader


@functools.lru_cache(128)  # a live page shows the same texts again at each change
def markdown(text: str) -> Markup:
    tokens = _PARSER.parse(escape_controls(text))
    for token in tokens:
        token.attrs.pop("style", None)  # a column's alignment; the page's policy allows no inline style
        if token.type.startswith("heading_"):  # below the page's own headings
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs |= {
                    "rel": "noopener noreferrer",
                    "target": "_blank",
                    "title": child.attrs["href"],
                }
    return Markup(f'<div class="markdown">{_PARSER.renderer.render(tokens, _PARSER.options, {})}</div>')
