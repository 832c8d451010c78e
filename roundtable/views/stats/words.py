"""The words in which every front end gives the totals."""

from collections.abc import Iterator

from roundtable.core.escape import escape_controls
from roundtable.core.text import one_line, plural
from roundtable.journal.budget import dollars
from roundtable.views.stats.steps import Effort, Model
from roundtable.views.stats.totals import Stats
from roundtable.workflows.attempts.records import name_of


def cost_in_words(effort: Effort, shared_by: int = 1) -> str:
    if effort.unpriced_calls and not effort.known_cost_usd:
        return "unknown"
    mark = ">" if effort.unpriced_calls else "~" if effort.estimated_calls else ""
    amount = effort.known_cost_usd / shared_by
    return mark + dollars(amount and max(amount, 0.0001))  # or else a tiny cost would look like none


def footnotes(found: Stats) -> Iterator[str]:
    yield f"From {plural(found.runs, 'run')}. The models had different tasks, so this is no ranking."
    if found.pairs:
        yield "+ the tasks that this model reviewed, with the cost and time of both"
    efforts = [each.effort for each in found.authors.values()] + [
        it.effort for it in found.reviewers.values()
    ]
    if any(each.estimated_calls for each in efforts):
        yield "~ estimated from list prices"
    if unpriced := sum(each.unpriced_calls for each in efforts):
        yield f"> or unknown: no price is known for {plural(unpriced, 'call')}"
    for model, totals in found.authors.items():
        counts = {
            "unfinished": totals.unfinished,
            "passed, but another attempt was chosen": totals.passed_over,
        }
        if said := [f"{count:,} {what}" for what, count in counts.items() if count]:
            yield f"Not landed by {model_name(model)}: {'; '.join(said)}."


def model_name(model: Model) -> str:
    return escape_controls(one_line(name_of(*model), 200))
