"""A run's first tab."""

from starlette.responses import Response

from roundtable.reports.html.spend import gauge_cards
from roundtable.views.runs import run_verdict
from roundtable.web.routing import RunVisit, run_page


@run_page("", tab="Overview", order=0)
def overview(visit: RunVisit) -> Response:
    verdict, gauges = run_verdict(visit.store, visit.run), gauge_cards(visit.state.run.spend)
    return visit.render("overview.html", verdict=verdict, gauges=gauges)
