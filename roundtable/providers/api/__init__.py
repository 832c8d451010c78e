"""Providers on the vendors' SDKs. `exchange` holds what they share."""
