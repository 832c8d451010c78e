"""The things about a change that a person should look at. Every front end shows the same items."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

from roundtable.core.text import listing
from roundtable.workspace.git import display_path

MAX_QUESTION_CHARS = 40_000  # the middle of a longer one is left out

# In the order in which they are shown.
AttentionCode = Literal[
    "test_changed",
    "test_settings_changed",
    "question",
    "disputed_test",
    "acceptance_test",
    "open_objection",
    "not_reviewed",
    "already_done",
    "left_out",
    "outside_plan",
    "stray_file",
    "large_diff",
    "flaky",
]


class Attention(BaseModel):
    """One thing to look at. It does not make a run fail. The field names are keys of the public JSON."""

    model_config = ConfigDict(frozen=True)

    code: AttentionCode
    text: str  # a whole sentence, which makes sense without `paths`
    paths: tuple[str, ...] = ()  # from the top of the repository


def in_order(items: Iterable[Attention]) -> list[Attention]:
    """Return the items without duplicates, the most important kind first."""
    return sorted(dict.fromkeys(items), key=lambda item: get_args(AttentionCode).index(item.code))


def about_files(code: AttentionCode, remark: str, paths: Sequence[str]) -> list[Attention]:
    """Return one item that reads "REMARK: a, b and 3 more.", or no item if there are no paths."""
    names = tuple(map(display_path, paths))
    return [Attention(code=code, text=f"{remark}: {listing(names, 5)}.", paths=names)] if names else []
