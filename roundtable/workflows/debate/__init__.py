"""Debates. `preflight` turns a request into a spec, and `flow` gives the order of the steps."""
