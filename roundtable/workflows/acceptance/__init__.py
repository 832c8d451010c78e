"""Acceptance tests: written by a seat that never sees the change, and hidden from the change's author.

A pipeline and a team share these rules. Start at `suite.AcceptanceSuite`.
"""
