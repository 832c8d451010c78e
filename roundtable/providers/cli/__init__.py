"""Providers that are programs: the agent CLIs, one file each, and `generic` for any other."""
