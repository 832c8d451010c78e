"""What a run's seats have said and are saying, its timeline, and its events."""

from starlette.responses import Response

from roundtable.reports.html.model import activities, call_entry
from roundtable.reports.html.timeline import lay_out
from roundtable.views.calls import calls_page, numbered_call
from roundtable.views.event_search import events_of_run
from roundtable.web.pages.home import MAX_SEARCH_CHARS
from roundtable.web.routing import RunVisit, run_page, whole_number
from roundtable.web.seats import colours_of, in_flight, is_shown

EVENTS_ON_A_PAGE = 100


@run_page("/now")
def now(visit: RunVisit) -> Response:
    """Return the part that is polled while a run goes on. It reads only the steps in flight."""
    steps = in_flight(visit)
    return visit.render("_now.html", in_flight=steps, colours=colours_of(visit) if steps else {})


@run_page("/activity", tab="Activity", order=20)
def activity(visit: RunVisit) -> Response:
    seat = visit.query.get("seat", "")
    page = calls_page(visit.store, visit.run, visit.number("to"), seat)
    calls = zip(page.numbers, page.progress.calls, strict=True)
    entries = {number: call_entry(visit.store, number, call) for number, call in calls}
    own_steps = (step for step in page.progress.steps if is_shown(visit, step))
    return visit.render(
        "activity.html",
        seat=seat,
        window=page.window,
        entries=entries,
        timeline=lay_out(activities(page.progress, entries.values(), own_steps)),
        colours=colours_of(visit),
        in_flight=[] if visit.is_refresh else in_flight(visit),
    )


@run_page("/activity/{number}")
def call(visit: RunVisit) -> Response:
    number = whole_number("the number of a call", visit.params["number"])
    details = numbered_call(visit.store, visit.run, number)
    entry = call_entry(visit.store, number, details.step)
    return visit.render("call.html", number=number, details=details, entry=entry, colours=colours_of(visit))


@run_page("/events", tab="Events", order=50)
def events(visit: RunVisit) -> Response:
    search, before = visit.query.get("q", "")[:MAX_SEARCH_CHARS].strip(), visit.number("before")
    found = events_of_run(visit.store, visit.run.id, search, before, EVENTS_ON_A_PAGE + 1)
    return visit.render(
        "events.html",
        search=search,
        before=before,
        events=found[:EVENTS_ON_A_PAGE],
        has_more=len(found) > EVENTS_ON_A_PAGE,
    )
