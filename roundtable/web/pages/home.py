"""The home page: what waits for the user, and then the runs of all their repositories."""

from starlette.responses import Response

from roundtable.views.home import home_view
from roundtable.web.routing import Visit, page

MAX_SEARCH_CHARS = 200


@page("/", link="Runs", order=0)
def home(visit: Visit) -> Response:
    search, number = visit.query.get("q", "")[:MAX_SEARCH_CHARS].strip(), max(visit.number("page", 1), 1)
    runs = home_view(visit.stores.values(), visit.site.listings, search, number)
    return visit.render("home.html", home=runs, search=search, page=number)
