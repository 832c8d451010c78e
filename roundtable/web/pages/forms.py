"""The pages that hold a form: those that start a run, and those that act on one.

A form is not live, so the user acts on what they have read. If the run has changed since, it is refused.
"""

from starlette.responses import Response

from roundtable.client.actions.merge import merge_target
from roundtable.core.errors import Refused
from roundtable.views.changes import run_change
from roundtable.views.landings import landings_of
from roundtable.views.run_states import listeners
from roundtable.views.runs import run_verdict
from roundtable.web.routing import RunVisit, Visit, page, run_page

KINDS = ("task", "team", "review", "debate")


@page("/new")
@page("/new/{kind}")
def new_run(visit: Visit) -> Response:
    if (kind := visit.params.get("kind", "task")) not in KINDS:
        raise Refused(f"a run is a {', a '.join(KINDS[:-1])} or a {KINDS[-1]}", code="not_found")
    roots = (known.root.path for known in visit.stores.values() if known.root)
    return visit.render(
        "new.html", kind=kind, kinds=KINDS, repositories=dict.fromkeys([visit.folder, *roots])
    )


@run_page("/continue")
def continue_(visit: RunVisit) -> Response:
    return visit.render("extend.html" if visit.run.kind == "debate" else "continue.html")


@run_page("/say")
def say(visit: RunVisit) -> Response:
    return visit.render("say.html", seats=listeners(visit.store, visit.run.id))


@run_page("/cancel")
def cancel(visit: RunVisit) -> Response:
    return visit.render("cancel.html")


@run_page("/merge")
def merge(visit: RunVisit) -> Response:
    if visit.is_refresh:
        return visit.render("run.html")
    found, place = visit.found, visit.found.root.path
    return visit.render(
        "merge.html",
        target=merge_target(found, place, visit.env),
        tip=run_change(found, place, visit.env).tip,
        verdict=run_verdict(visit.store, visit.run),
    )


@run_page("/pull-request")
def pull_request(visit: RunVisit) -> Response:
    if visit.is_refresh:
        return visit.render("run.html")
    return visit.render("pull_request.html", change=run_change(visit.found, visit.found.root.path, visit.env))


@run_page("/roll-back")
def roll_back(visit: RunVisit) -> Response:
    return visit.render("roll_back.html", landings=landings_of(visit.store, visit.run.id))
