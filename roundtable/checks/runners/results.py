"""What a runner reports: a list of tests, each with its outcome."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Outcome = Literal["passed", "skipped", "failed"]
WORST_FIRST: tuple[Outcome, ...] = ("failed", "skipped", "passed")


class Location(NamedTuple):
    """Where a test is written."""

    file: str  # from the top of the repository; empty if it is not known
    name: str  # as in the source: a function's name or the innermost title, without parameters or subtests


class Case(NamedTuple):
    """One test's result. A case with no name in its location stands for a whole file or package."""

    id: str
    outcome: Outcome
    location: Location
    error: str = ""
    trace: str = ""  # the error with its type and its stack, if `error` lacks them


class Results(NamedTuple):
    """The tests of one start of a runner. Those that share an id are different tests, in a stable order."""

    cases: list[Case]
    stopped_early: bool = False


def worst_of_each(cases: Iterable[Case]) -> list[Case]:
    """Return one case for each id, with the worst outcome of those that have the id."""
    worst: dict[str, Case] = {}
    for case in cases:
        worst[case.id] = min(worst.get(case.id, case), case, key=lambda it: WORST_FIRST.index(it.outcome))
    return list(worst.values())
