"""Debates. `preflight` turns a request into a spec, and `flow` is the whole debate on one screen."""
