"""Debates. `convening` turns a request into a spec; `flow` is the whole debate, on one screen."""
