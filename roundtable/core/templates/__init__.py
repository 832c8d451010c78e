"""Jinja templates for prompts and reports. Each package keeps its own in a folder beside its code."""

import re
import shlex
from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import Any

import jinja2

from roundtable.core.text import clip, listing, one_line, shortened

_SMALL_PART_CHARS = 200
_BACKTICKS = re.compile("`+")


def fence(text: str) -> str:
    """Return a Markdown code fence with more backticks than any run in `text`, so `text` cannot close it."""
    return "`" * max([3, *(len(run) + 1 for run in _BACKTICKS.findall(text))])


def _table_cell(text: str) -> str:
    return one_line(text, 2000).replace("|", "\\|")


class _Environment(jinja2.Environment):
    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Return a plain dict. Copying Jinja's own ChainMap takes half the time of a short render."""
        return {**self.globals, **(d or {})}


class Templates:
    """The templates in one folder. They can also import the macros of `_blocks.md`, beside this module."""

    def __init__(self, folder: Path, **filters: Callable[..., object]) -> None:
        self._environment = _Environment(
            loader=jinja2.FileSystemLoader([folder, Path(__file__).parent]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        self._environment.filters |= {
            "fence": fence,
            "cell": _table_cell,
            "clip": clip,
            "listing": listing,
            "one_line": one_line,
            "quoted": lambda path: shlex.quote(str(path)),
            "shortened": shortened,
            **filters,
        }

    def precompile(self, *names: str) -> None:
        """Compile templates now, and not at their first use.

        Call it at import, so that the work is done once in the process that actors are forked from.
        """
        for name in names:
            self._environment.get_template(name)

    def text(self, name: str, /, **values: Any) -> str:
        """Render a template as one string."""
        return self._environment.get_template(name).render(values)

    def parts(self, name: str, /, **values: Any) -> list[str]:
        """Render a template as a list of strings, in which each large value is an item of its own.

        The store keeps each distinct part once, so prompts that share a value share its storage.
        """
        parts = [""]
        for chunk in self._environment.get_template(name).generate(values):
            if len(chunk) > _SMALL_PART_CHARS:
                parts += [chunk, ""]
            else:
                parts[-1] += chunk
        return [part for part in parts if part]
