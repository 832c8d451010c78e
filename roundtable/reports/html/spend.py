"""How a page writes what was spent."""

from typing import NamedTuple

from roundtable.core.text import duration
from roundtable.journal.budget import Spend, dollars
from roundtable.views.spend import RunSpend, SeatSpend

_count = "{:,.0f}".format
_FORMATS = {
    "calls": ("Calls", _count),
    "tokens": ("Tokens", _count),
    "cost": ("Cost", dollars),
    "seconds": ("Time", duration),
}


class GaugeCard(NamedTuple):
    """A gauge, with its numbers written out."""

    name: str
    used: str
    cap: str
    percent: float


def gauge_cards(spend: RunSpend) -> list[GaugeCard]:
    cards = []
    for gauge in spend.gauges:
        name, write = _FORMATS[gauge.measure]
        used = cost(spend.total) if gauge.measure == "cost" else write(gauge.used)
        cards.append(GaugeCard(name, used, "" if gauge.cap is None else write(gauge.cap), 100 * gauge.share))
    return cards


def cost(spent: Spend) -> str:
    """Return the cost in dollars, with a ~ if it is an estimate and a + if it is partly unknown."""
    amount = ("~" if spent.estimated_calls else "") + dollars(spent.known_cost_usd)
    if not spent.unpriced_calls:
        return amount
    return f"{amount}+" if spent.known_cost_usd else "unknown"


def model_names(seat: SeatSpend) -> list[str]:
    return list(dict.fromkeys(" · ".join(filter(None, pair)) for pair in seat.models))
