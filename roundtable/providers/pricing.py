"""Works out what a call costs: by the user's `pricing`, else the provider's own figure, else list prices."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from roundtable.config.schema import Price
from roundtable.providers.caching import WRITE_SURCHARGE, may_pay_for_writes
from roundtable.providers.price_table import list_price
from roundtable.providers.tokens import Tokens
from roundtable.providers.turn import Turn

_FREE = Price(input=0, output=0)


class Cost(NamedTuple):
    """The cost of a call."""

    usd: float | None  # None if it is unknown
    is_estimate: bool = False  # it comes from list prices


def cost_of(turn: Turn, tokens: Mapping[str, Tokens], reported_usd: float | None = None) -> Cost:
    """Return the cost of the tokens that each model has used in a call. The key "" is the seat's model."""
    own = {model: _own_price(turn, model) for model in tokens}
    if reported_usd is not None and not all(own.values()):
        return Cost(reported_usd)
    usd = 0.0
    for model, used in tokens.items():
        if not (price := own[model] or _list_price(turn, model, used)):
            return Cost(None)
        usd += _at_price(turn, price, used)
    return Cost(usd, is_estimate=usd > 0 and not all(own.values()))


def has_a_known_cost(turn: Turn) -> bool:
    """Return whether the seat's calls are sure to count against `max_cost_usd`."""
    return turn.provider.backend.reports_cost or cost_of(turn, {"": Tokens()}).usd is not None


def enforces_cost_cap(turn: Turn) -> bool:
    """Return whether the call's CLI is to be told its cost limit.

    It judges by its own prices, so it is not told if the user has a price for any of its vendor's models.
    """
    backend = turn.provider.backend
    if not (backend.takes_cost_limit and backend.vendor) or turn.price:
        return False
    return not any(re.search(backend.vendor.model_pattern, model) for model in turn.other_prices)


def _own_price(turn: Turn, model: str) -> Price | None:
    """Return the user's price for a model. The price for the seat's model covers any that has none."""
    return turn.other_prices.get(model) or turn.price or turn.other_prices.get(model or turn.presumed_model)


def _list_price(turn: Turn, model: str, used: Tokens) -> Price | None:
    """Return a model's list price. A model that the table lacks is priced as the seat's model."""
    provider = turn.provider
    # Ollama passes a model whose name ends in `cloud` on to its paid service.
    is_own_server = provider.server and not provider.api_key_env and not turn.model.endswith("cloud")
    if provider.is_embedded or is_own_server:
        return _FREE
    # A CLI's counts are summed over many requests, so they say nothing of the length of one prompt.
    prompt_tokens = 0 if provider.has_tools else used.input + used.cache_reads
    names = filter(None, (model, turn.presumed_model or turn.model))
    return next(filter(None, (list_price(name, provider.address, prompt_tokens) for name in names)), None)


def _at_price(turn: Turn, price: Price, used: Tokens) -> float:
    read_rate = price.input if price.cached_input is None else price.cached_input
    if (write_rate := price.cache_write) is None:
        write_rate = price.input * (WRITE_SURCHARGE if may_pay_for_writes(turn) else 1)
    writes = min(used.cache_writes, used.input)
    input_cost = (used.input - writes) * price.input + writes * write_rate + used.cache_reads * read_rate
    return (input_cost + used.output * price.output) / 1e6
