"""Tells which vendor's model a seat runs, so that another vendor's model can review its work."""

import re

from roundtable.config.backends import known_vendors
from roundtable.providers.turn import Turn


def vendor_of(turn: Turn) -> str:
    """Return the vendor's name, going by the model's name and then by the backend.

    The backend is ignored if there is a `base_url`, which can lead to any vendor. If the vendor is still
    unknown, the provider counts as a vendor of its own.
    """
    for vendor in known_vendors():
        if re.search(vendor.model_pattern, turn.model, re.IGNORECASE):
            return vendor.name
    usual = None if turn.provider.base_url else turn.provider.backend.vendor
    return usual.name if usual else f"provider {turn.provider_name}"
