"""The things about a change that a person should look at. Every front end shows the same items."""

from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

# In the order in which they are shown.
AttentionCode = Literal[
    "test_changed",
    "test_settings_changed",
    "question",
    "open_objection",
    "not_reviewed",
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
