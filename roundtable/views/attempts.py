"""The models that worked on one change, in the words that the terminal and the reports share."""

from dataclasses import dataclass

from roundtable.core.text import duration, listing, one_line, plural
from roundtable.journal.budget import dollars
from roundtable.workflows.attempts.comparison import Author, Comparison
from roundtable.workspace.branch import diffstat


@dataclass(frozen=True)
class AuthorRow:
    """One row of the table that compares them."""

    turn: str  # such as "attempt 2" or "escalation 1"
    name: str
    status: str  # passed, failed or unfinished
    result: str
    tests: str
    failed_tests: str  # those of the other attempts
    size: str
    spent: str
    ref: str


def author_rows(comparison: Comparison) -> list[AuthorRow]:
    return [_row(each) for each in comparison.authors]


def who_wrote(comparison: Comparison) -> str:
    """Return who wrote the result and why, or "" if there were neither attempts nor an escalation."""
    if not (chosen := comparison.chosen):
        return ""
    count = sum(each.attempt is not None for each in comparison.authors)
    which = f", attempt {chosen.attempt} of {count}" if chosen.attempt else ""
    return f"{chosen.name}{which}: {comparison.reason}"


def _row(author: Author) -> AuthorRow:
    status = "failed" if author.problem else "passed" if author.passed else "unfinished"
    rounds = f" after {plural(author.rounds, 'round')}" if author.rounds > 1 else ""
    cost = "cost unknown" if author.cost_usd is None else dollars(author.cost_usd)
    failed = (f"{listing(tests, 3)} (attempt {number})" for number, tests in author.failed_tests.items())
    later = f"escalation {author.escalation}" if author.escalation else "first"
    return AuthorRow(
        turn=f"attempt {author.attempt}" if author.attempt else later,
        name=author.name,
        status=status,
        result=f"{'chosen; ' if author.chosen else ''}{status}{rounds}: {one_line(author.problem)}".rstrip(
            ": "
        ),
        tests=", ".join(filter(None, [author.tests, None if author.evidence == "none" else author.evidence])),
        failed_tests="; ".join(failed),
        size=diffstat(author.files) if author.files else "",
        spent=f"{plural(author.calls, 'call')}, {cost}, {duration(author.seconds)}",
        ref=author.ref or "",
    )
