"""A request for approval that is not about a patch."""

from starlette.responses import Response

from roundtable.views.approvals import named_approval
from roundtable.web.routing import Visit, page


@page("/approvals/{store}/{approval}")
def approval(visit: Visit) -> Response:
    known = visit.site.stores.named(visit.params["store"])
    asked = named_approval(known.store, visit.params["approval"])
    return visit.render("approval.html", approval=asked, place=known.homes[0])
