"""The bar charts of the totals. Widths are percentages of a chart's longest bar."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from roundtable.core.text import duration
from roundtable.views.stats.steps import Model
from roundtable.views.stats.totals import Stats
from roundtable.views.stats.words import cost_in_words


class Bar(NamedTuple):
    model: Model
    amounts: Sequence[float]  # one for each series
    caption: str


@dataclass(frozen=True)
class Chart:
    """Stacked bars, one for each model."""

    title: str
    series: dict[str, str]  # the CSS class of each, by its name
    bars: list[Bar]

    def segments(self, bar: Bar) -> list[tuple[str, float, float]]:
        """Return the class, the start and the width of each part of a bar."""
        longest = max(sum(each.amounts) for each in self.bars) or 1
        widths = [100 * amount / longest for amount in bar.amounts]
        return list(zip(self.series.values(), itertools.accumulate([0.0, *widths]), widths, strict=False))


def charts_of(stats: Stats) -> list[Chart]:
    """Return the charts that have something to show."""
    tasks, findings, costs, times = list[Bar](), list[Bar](), list[Bar](), list[Bar]()
    for model, totals in stats.authors.items():
        landed, effort = totals.landed, totals.effort
        amounts = totals.first_try, landed - totals.first_try, totals.tried - landed
        tasks.append(Bar(model, amounts, f"{landed:,} of {totals.tried:,}"))
        if landed:
            costs.append(Bar(model, [effort.known_cost_usd / landed], cost_in_words(effort, landed)))
            times.append(Bar(model, [effort.seconds / landed], duration(effort.seconds / landed)))
    for model, reviews in stats.reviewers.items():
        counts = reviews.findings["confirmed"], reviews.findings["unverified"], reviews.findings["refuted"]
        findings.append(
            Bar(model, counts, f"{counts[0]:,} of {sum(counts):,}" if any(counts) else "none made")
        )
    charts = [
        Chart(
            "Tasks landed, by author", {"first try": "good", "later": "busy", "not landed": "faint"}, tasks
        ),
        Chart(
            "Findings confirmed, by reviewer",
            {"confirmed": "good", "unverified": "warn", "refuted": "faint"},
            findings,
        ),
        Chart("Cost per landed task", {"cost": "seat-0"}, costs),
        Chart("Time per landed task", {"time": "seat-2"}, times),
    ]
    return [chart for chart in charts if chart.bars]
