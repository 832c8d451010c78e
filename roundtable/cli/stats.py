"""The command `stats`. It only reads, so it needs no supervisor."""

import textwrap
import time
from collections.abc import Iterator

import click

from roundtable.cli.options import DURATION, environment, json_option, root_option
from roundtable.cli.output import say, show, show_json, warn
from roundtable.config.root import Root
from roundtable.core.text import duration
from roundtable.views.locate import every_run, repository_runs
from roundtable.views.stats.totals import ReviewerTotals, Stats, Totals, stats_of
from roundtable.views.stats.words import cost_in_words, footnotes, model_name

WIDTH = 80
_AUTHOR_HEADINGS = [
    ["", "LANDED", "FIRST", "COST PER", "TIME PER", "FINDINGS", "TESTS"],
    ["AUTHOR", "/ TRIED", "TRY", "LANDED", "LANDED", "CONF/REF", "REFUSED"],
]
_REVIEWER_HEADINGS = ["REVIEWER", "REVIEWED", "CONFIRMED", "REFUTED", "UNVERIFIED", "COST"]


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="Of all your repositories.")
@click.option("--since", type=DURATION, help="Only the tasks begun in this time, such as 12h or 30d.")
@root_option
@json_option
def stats(everywhere: bool, since: float | None, root: Root, as_json: bool) -> None:
    """Show how each model has fared in your runs, as an author and as a reviewer."""
    if since is not None and since <= 0:
        raise click.BadParameter("it must be more than zero, such as 30d", param_hint="--since")
    runs = (every_run if everywhere else repository_runs)(root, environment(), warn, only_reads=True)
    found = stats_of(runs, time.time() - since if since else 0, warn)
    if as_json:
        show_json(found.as_json())
    elif found.authors or found.reviewers:
        show("\n\n".join(_sections(found)))
    else:
        where = "" if everywhere else " here. `stats --all` counts your other repositories too"
        say(f"No tasks or reviews {'in that time' if since else 'yet'}{where}.")


def _sections(found: Stats) -> Iterator[str]:
    rows = []
    for author, totals in found.authors.items():
        rows.append([model_name(author), *_author_cells(totals)])
        for (of, reviewer), pair in found.pairs.items():
            if of == author:
                rows.append([f"  + {model_name(reviewer)}", *_author_cells(pair)])
    if rows:
        yield _table([*_AUTHOR_HEADINGS, *rows])
    if rows := [[model_name(model), *_reviewer_cells(totals)] for model, totals in found.reviewers.items()]:
        yield _table([_REVIEWER_HEADINGS, *rows])
    yield "\n".join(textwrap.fill(note, WIDTH) for note in footnotes(found))


def _author_cells(totals: Totals) -> list[str]:
    seconds = totals.per_landed(totals.effort.seconds)
    return [
        f"{totals.landed}/{totals.tried}",
        f"{totals.first_try}/{totals.tried} {totals.first_try / totals.tried:4.0%}",
        cost_in_words(totals.effort, totals.landed) if totals.landed else "-",
        "-" if seconds is None else duration(seconds),
        f"{totals.findings['confirmed']}/{totals.findings['refuted']}",
        str(totals.changed_tests_refused),
    ]


def _reviewer_cells(totals: ReviewerTotals) -> list[str]:
    counts = [totals.findings["confirmed"], totals.findings["refuted"], totals.findings["unverified"]]
    return [*map(str, [totals.reviewed, *counts]), cost_in_words(totals.effort)]


def _table(rows: list[list[str]]) -> str:
    """Align figures to the right, within `WIDTH`. A name that does not fit gets a line of its own."""
    longest_name, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    room = min(longest_name, WIDTH - sum(width + 2 for width in widths))
    lines = []
    for name, *cells in rows:
        above = textwrap.wrap(name, WIDTH) if len(name) > room else []
        lines += [*above, "  ".join([("" if above else name).ljust(room), *map(str.rjust, cells, widths)])]
    return "\n".join(lines)
