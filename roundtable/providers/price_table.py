"""Looks up list prices in the table that the genai-prices package bundles. It makes no network call.

The package takes a fifth of a second to import, so it is imported only for a model that it may know.
"""

import functools
import re
from decimal import Decimal
from typing import TYPE_CHECKING

from roundtable.config.backends import known_vendors
from roundtable.config.schema import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

_OPEN_WEIGHTS = re.compile(r"gpt-oss|gemma", re.IGNORECASE)


def list_price(model: str, address: str = "", prompt_tokens: int = 0) -> Price | None:
    """Return the model's price at the API with this address, or None if the table has none.

    Some models cost more for a long prompt, which `prompt_tokens` selects.
    """
    listed = _find(model, address)
    if listed is None or listed.input_mtok is None:  # it is not sold by the token
        return None

    def rate(name: str) -> float | None:
        price = getattr(listed, name)
        if price is None or isinstance(price, Decimal):
            return None if price is None else float(price)
        return float([price.base, *(tier.price for tier in price.tiers if prompt_tokens > tier.start)][-1])

    return Price(
        input=rate("input_mtok") or 0,
        output=rate("output_mtok") or 0,
        cached_input=rate("cache_read_mtok"),
        cache_write=rate("cache_write_mtok"),
    )


@functools.lru_cache(256)
def _find(model: str, address: str) -> "ModelPrice | None":
    """Look the model up by the API's address, and then by its name alone.

    An unknown address is a gateway or the user's own server. A model that only its vendor can run is taken
    to cost the vendor's price there. Any other may cost nothing, so it gets no price.
    """
    if address.startswith("https://") and (price := _look_up(model, address)):
        return price
    name = model.rpartition("/")[2].partition("[")[0]  # as in anthropic/claude-opus-5 or claude-opus-5[1m]
    is_a_vendors = any(re.search(vendor.model_pattern, name, re.IGNORECASE) for vendor in known_vendors())
    return _look_up(name, None) if is_a_vendors and not _OPEN_WEIGHTS.search(name) else None


def _look_up(model: str, address: str | None) -> "ModelPrice | None":
    import genai_prices

    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_api_url=address).model_price
    except LookupError:
        return None
