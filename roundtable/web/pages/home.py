"""The home page."""

from starlette.responses import Response

from roundtable.views.runs import recent_runs
from roundtable.web.routing import Visit, page


@page("/", link="Runs", order=0)
def home(visit: Visit) -> Response:
    runs = [(known.store, run) for known in visit.stores.values() for run in recent_runs(known.store)]
    return visit.render("home.html", runs=runs)
