"""How each model has fared, as charts. Adding up many runs takes time, so the page loads them afterwards."""

import time

from starlette.responses import Response

from roundtable.core.errors import ConfigError
from roundtable.views.locate import runs_of
from roundtable.views.stats.totals import stats_of
from roundtable.views.stats.words import cost_in_words, footnotes, model_name
from roundtable.web.charts import charts_of
from roundtable.web.routing import Visit, page

PERIODS = {0: "All time", 30: "30 days", 7: "7 days", 1: "24 hours"}


@page("/stats", link="Stats", order=10)
def stats(visit: Visit) -> Response:
    days, key = _choices(visit)
    stores = {key: known for key, known in visit.stores.items() if known.store.folder.database.exists()}
    return visit.render("stats.html", periods=PERIODS, days=days, key=key, stores=stores)


@page("/stats/charts")
def charts(visit: Visit) -> Response:
    (days, key), problems = _choices(visit), list[str]()
    stores = [visit.site.stores.named(key)] if key else list(visit.stores.values())
    since = time.time() - days * 86400 if days else 0
    found = stats_of(runs_of(stores, problems.append), since, problems.append)
    return visit.render(
        "_charts.html",
        stats=found,
        charts=charts_of(found),
        notes=list(footnotes(found)),
        problems=problems,
        days=days,
        name=model_name,
        cost=cost_in_words,
    )


def _choices(visit: Visit) -> tuple[int, str]:
    """Return the number of days and the key of the store that the address asks for."""
    if (days := visit.number("days")) not in PERIODS:
        raise ConfigError(f"`days` in the address must be one of {', '.join(map(str, sorted(PERIODS)))}")
    return days, visit.query.get("repository", "")
