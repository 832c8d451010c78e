"""How much the tests have shown about a change."""

from collections.abc import Iterable
from typing import Literal

Evidence = Literal["fail_to_pass", "no_regressions", "none"]

# From the weakest to the strongest.
MEANINGS: dict[Evidence, str] = {
    "none": "untested: no test ran",
    "no_regressions": "the tests pass, but none of them shows the change",
    "fail_to_pass": "a test that fails without the change passes with it",
}


def weakest(each: Iterable[Evidence | None]) -> Evidence | None:
    """Return the weakest evidence of several changes. None stands for no code written, and is left out."""
    return min(filter(None, each), key=list(MEANINGS).index, default=None)
