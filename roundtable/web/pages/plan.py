"""A run's plan: reading it, deciding on it, and editing it."""

from starlette.responses import Response

from roundtable.client.actions.plans import plan_to_edit
from roundtable.views.plans import plan_view
from roundtable.web.routing import RunVisit, run_page


def _has_a_plan(visit: RunVisit) -> bool:
    return visit.state.has_unbuilt_plan or bool(visit.run.facts.get("plan"))


@run_page("/plan", tab="Plan", order=10, when=_has_a_plan)
def plan(visit: RunVisit) -> Response:
    return visit.render("plan.html", plan=plan_view(visit.store, visit.run.id))


@run_page("/plan/edit")
def edit_plan(visit: RunVisit) -> Response:
    if visit.is_refresh:  # the header is the only live part
        return visit.render("run.html")
    return visit.render("edit_plan.html", plan=plan_to_edit(visit.found))
