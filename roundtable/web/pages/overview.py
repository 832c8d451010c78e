"""A run's first tab: its verdict, what it is doing, its evidence and its spend. Each kind has a template."""

from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from roundtable.reports.html.debate import debate_outcome, message_entry
from roundtable.reports.html.spend import gauge_cards
from roundtable.views.boards import board_of
from roundtable.views.debates import debate_transcript, debate_view, waiting_interjections
from roundtable.views.merge_queue import queue_of_run
from roundtable.views.paging import Window
from roundtable.views.pauses import usage_limits
from roundtable.views.pipelines import pipeline_view, suite_results
from roundtable.views.pull_requests import pull_request_view
from roundtable.views.run_states import run_warnings
from roundtable.views.runs import run_verdict
from roundtable.views.spend import seat_spends
from roundtable.views.teams import team_acceptance
from roundtable.web.routing import RunVisit, run_page
from roundtable.web.seats import colours_of, in_flight

MESSAGES_ON_A_PAGE = 50


@run_page("", tab="Overview", order=0)
def overview(visit: RunVisit) -> Response:
    store, run = visit.store, visit.run
    template, read = _KINDS.get(run.kind, ("base", lambda _: {}))
    return visit.render(
        f"overview/{template}.html",
        run=visit.state.run,
        verdict=visit.row.verdict or run_verdict(store, run),
        limits=usage_limits(store, run),
        warnings=run_warnings(store, run.id),
        pull_request=pull_request_view(store, run.id),
        gauges=gauge_cards(visit.state.run.spend),
        seat_spends={each.seat: each for each in seat_spends(store, run.id)},
        colours=colours_of(visit),
        in_flight=[] if visit.is_refresh else in_flight(visit),
        **read(visit),
    )


def _pipeline(visit: RunVisit) -> dict[str, Any]:
    pipeline, suites = pipeline_view(visit.store, visit.run), suite_results(visit.store, visit.run.id)
    return {"facts": pipeline.facts, "comparison": pipeline.comparison, "suites": suites}


def _table(visit: RunVisit) -> dict[str, Any]:
    return {
        "board": board_of(visit.store, visit.run),
        "queue": queue_of_run(visit.store, visit.run.id),
        "acceptance": team_acceptance(visit.store, visit.run),
    }


def _review(visit: RunVisit) -> dict[str, Any]:
    assert visit.state.review
    return {"review": visit.state.review, "facts": visit.state.review.facts}


def _debate(visit: RunVisit) -> dict[str, Any]:
    debate = debate_view(visit.store, visit.run)
    said = debate_transcript(visit.store, debate)
    window = Window.ending_at(visit.number("to"), len(said.messages), MESSAGES_ON_A_PAGE)
    shown = enumerate(said.messages[window.start : window.stop], window.start + 1)
    return {
        "debate": debate,
        "said": said,
        "outcome": debate_outcome(debate, said),
        "window": window,
        "transcript": [(message, message_entry(number, message)) for number, message in shown],
        "interjections": waiting_interjections(visit.store, visit.run.id),
    }


_KINDS: dict[str, tuple[str, Callable[[RunVisit], dict[str, Any]]]] = {
    "pipeline": ("pipeline", _pipeline),
    "team": ("table", _table),
    "table": ("table", _table),
    "review": ("review", _review),
    "debate": ("debate", _debate),
}
