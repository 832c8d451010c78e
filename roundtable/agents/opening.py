"""The start of the prompts of a run that changes code. It is the same for every role, so it can be cached."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from roundtable.config.context_files import ContextFile
from roundtable.core.templates import Templates
from roundtable.workspace.view import ShownFile, View

_PROMPTS = Templates(Path(__file__).with_name("prompts"))


@dataclass(frozen=True)
class Opening:
    """The first parts of a prompt, and its cache points as `Turn` has them."""

    parts: list[str]
    cache_points: list[int]


def opening(
    instructions: ShownFile | None, documents: Sequence[ContextFile], view: View | None, *, is_cached: bool
) -> Opening:
    """Return the repository's instructions, the user's documents and the files in `view`.

    `is_cached` says that the seat's model is likely to be sent them more than once.
    """
    parts = _PROMPTS.parts("opening.md", instructions=instructions, documents=documents)
    points = [len(parts)]
    if view:
        for start, end in pairwise([0, *view.cache_after]):
            parts += _PROMPTS.parts("files.md", view=view, start=start, end=end)
            points.append(len(parts))
        parts += _PROMPTS.parts("files.md", view=view, start=max(view.cache_after, default=0), end=None)
    return Opening(parts, points if is_cached else [])
