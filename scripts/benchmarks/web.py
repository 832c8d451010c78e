"""How long the web page's home takes in a large store, and how soon an event shows."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from roundtable.store.database import open_for_writing
from roundtable.store.events import RunNote, emit
from scripts.benchmarks.measuring import Figure, Result, Row, Trial, interleaved
from scripts.benchmarks.roots import root_at
from tests.support.chromium import signed_in_page
from tests.support.model import FakeModel
from tests.support.tasks import Tasks
from tests.support.web import Site

EVENTS_PER_RUN = 100
_LOAD_TIME = "performance.getEntriesByType('navigation')[0].loadEventStart"
# The time of the first frame that has the text.
_WATCH = """(text) => void (window.shown = new Promise(function watch(resolve) {
  const isThere = document.getElementById("runs").textContent.includes(text);
  requestAnimationFrame(() => (isThere ? resolve(Date.now()) : watch(resolve)));
}))"""


def home(trial: Trial) -> Iterator[Result]:
    """Measure the home page in the browser, and the server's part of that."""
    many, rounds = (30, 1) if trial.is_quick else (1000, 30)
    with contextlib.ExitStack() as stack:
        sites = {}
        for count in (many, 10):
            model = stack.enter_context(contextlib.closing(FakeModel()))
            tasks = stack.enter_context(contextlib.closing(Tasks(trial.scratch / str(count), model)))
            _fill(tasks, count)
            sites[str(count)] = stack.enter_context(Site(tasks))
        served = interleaved({name: partial(_serve, site) for name, site in sites.items()}, rounds, "ms")
        page = stack.enter_context(signed_in_page(sites["10"]))
        page.goto(sites[str(many)].new_link())
        loaded = interleaved({name: partial(_load, page, site) for name, site in sites.items()}, rounds, "ms")
    work = f"The web page's home loads, with {many:,} runs and {many * EVENTS_PER_RUN:,} events"
    for name, figures in ((work, loaded), ("Of that, the server's answer", served)):
        yield Result(name, figures[str(many)], ("with 10 runs", figures["10"]), at_most=2)


def event(trial: Trial) -> Iterator[Result]:
    """Measure the time from a request for approval, as the store dates it, to its row on the home page."""
    delays = []
    with root_at(trial.scratch) as table:
        table.serve()
        with Site(table) as site, signed_in_page(site) as page:
            for number in range(2 if trial.is_quick else 30):
                page.evaluate(_WATCH, subject := f"Request {number}.")
                time.sleep(0.3 + number % 10 / 100)  # so that the events fall all over the server's cycle
                table.call("human.request_approval", subject=subject, reason_md="It is risky.")
                ((asked_at,),) = table.query("SELECT max(created_at) FROM approvals")
                delays.append(page.evaluate("shown") - asked_at * 1000)
    yield Result("An event shows in the web page", Figure(delays, "ms"), at_most=500)


def _fill(tasks: Tasks, count: int) -> None:
    """Make one real run, and copy its rows until there are `count`, each with as many events."""
    first = tasks.do()["run_id"]
    with contextlib.closing(open_for_writing(tasks.database)) as db, db:
        db.execute("BEGIN")
        for table in ("runs", "steps"):
            db.execute(f"CREATE TEMP TABLE copied_{table} AS SELECT * FROM {table}")
        for run_id in (f"run-{number}" for number in range(1, count)):
            db.execute("UPDATE copied_runs SET id = ?, created_at = created_at + 0.001", (run_id,))
            db.execute("UPDATE copied_steps SET run_id = ?", (run_id,))
            db.execute("INSERT INTO runs SELECT * FROM copied_runs")
            db.execute("INSERT INTO steps SELECT * FROM copied_steps")
        (real_events,) = db.execute("SELECT count(*) FROM events").fetchone()
        for (run_id,) in db.execute("SELECT id FROM runs").fetchall():
            for _ in range(EVENTS_PER_RUN - real_events * (run_id == first)):
                emit(db, time.time(), RunNote(run_id=run_id, level="info", text="It goes on."))


def _serve(site: Site) -> float:
    response = site.get("/")
    assert response.text.count("Shown by a test") >= 10
    return float(response.elapsed.total_seconds() * 1000)


def _load(page: Any, site: Site) -> float:
    page.goto(site.origin)
    assert page.locator("[data-row]").count() >= 10
    return float(page.evaluate(_LOAD_TIME))


ROWS: dict[str, Row] = {"web-home": home, "web-event": event}
