"""Tells which vendor's model a seat runs, so that another vendor's model can review its work."""

import re

from roundtable.config.backends import known_vendors
from roundtable.config.provider import Provider
from roundtable.providers.turn import Turn


def vendor_of(turn: Turn) -> str:
    """Return the vendor's name, going by the model's name and then by the backend.

    If the vendor is still unknown, the provider counts as a vendor of its own.
    """
    return vendor_of_provider(turn.provider_name, turn.provider, turn.model)


def vendor_of_provider(name: str, provider: Provider, model: str) -> str:
    """Return the same as `vendor_of`, for a provider that has no seat yet."""
    return vendor_of_model(model) or _vendor_of_backend(provider) or f"provider {name}"


def answering_vendor(turn: Turn, answering_model: str | None) -> str | None:
    """Return the vendor whose model answered a call, or None if that is not known.

    The backend counts only if no model is named, since a CLI can be pointed at another vendor's model.
    """
    model = answering_model or turn.model
    return vendor_of_model(model) if model else _vendor_of_backend(turn.provider)


def vendor_of_model(model: str) -> str | None:
    return next(
        (it.name for it in known_vendors() if re.search(it.model_pattern, model, re.IGNORECASE)), None
    )


def _vendor_of_backend(provider: Provider) -> str | None:
    """Return the backend's usual vendor, unless there is a `base_url`, which can lead to any vendor."""
    usual = None if provider.base_url else provider.backend.vendor
    return usual.name if usual else None
