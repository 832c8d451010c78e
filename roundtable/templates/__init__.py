"""Prompts and reports, as Jinja templates in this folder."""

import re
import shlex
from pathlib import Path
from typing import Any

import jinja2

from roundtable.text import clip, listing, one_line

_SMALL_PART = 200


def fence(text: str) -> str:
    """Backticks that nothing in the text can close."""
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])


def _cell(text: str) -> str:
    return one_line(text, 2000).replace("|", "\\|")


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
_templates.filters |= {
    "fence": fence,
    "cell": _cell,
    "clip": clip,
    "listing": listing,
    "one_line": one_line,
    "quoted": lambda path: shlex.quote(str(path)),
}


def precompile(*templates: str) -> None:
    """Called at import, it is done once in the fork server, and not in each actor."""
    for template in templates:
        _templates.get_template(template)


def render(template: str, **values: Any) -> list[str]:
    """The text in parts. A large value is a part of its own, so the store keeps one copy for all prompts."""
    parts = [""]
    for chunk in _templates.get_template(template).generate(values):
        if len(chunk) > _SMALL_PART:
            parts += [chunk, ""]
        else:
            parts[-1] += chunk
    return [part for part in parts if part]
