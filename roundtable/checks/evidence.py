"""How much the tests have shown about a change."""

from collections.abc import Iterable
from typing import Literal, get_args

Evidence = Literal["fail_to_pass", "no_regressions", "none"]  # from the strongest to the weakest


def weakest(each: Iterable[Evidence | None]) -> Evidence | None:
    """Return the weakest evidence of several changes. None stands for no code written, and is left out."""
    return max(filter(None, each), key=get_args(Evidence).index, default=None)
