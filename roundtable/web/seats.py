"""What several of a run's pages show of its seats."""

from roundtable.client.live import StepInFlight
from roundtable.reports.html.page import seat_colours
from roundtable.views.calls import calling_seats
from roundtable.views.steps import Step
from roundtable.views.teams import is_timed_step
from roundtable.web.routing import RunVisit


def colours_of(visit: RunVisit) -> dict[str, str]:
    """Return each seat's colour, which is the same on all the run's pages."""
    return seat_colours(calling_seats(visit.store, visit.run.id))


def in_flight(visit: RunVisit) -> list[StepInFlight]:
    steps = visit.live.steps_in_flight(visit.store, visit.run)
    return [each for each in steps if is_shown(visit, each.step)]


def is_shown(visit: RunVisit, step: Step) -> bool:
    """Return whether a step is work of its own, unlike those of a team that only wrap a model call."""
    return bool(step.seat) or not visit.run.is_at_a_table or is_timed_step(step)
