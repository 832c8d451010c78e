"""The supervision tree of each store that has a supervisor now."""

from starlette.responses import Response

from roundtable.web.routing import Visit, page


@page("/processes", link="Processes", order=20)
def processes(visit: Visit) -> Response:
    site, trees = visit.site, []
    for key, known in visit.stores.items():
        if owner := known.store.folder.owner():
            trees.append((key, known, owner, site.live_state(known.store, known.root or site.root).actors()))
    return visit.render("processes.html", trees=trees)
