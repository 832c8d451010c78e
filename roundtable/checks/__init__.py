"""Roundtable's own runs of set-up, tests and experiments. They decide what passes, never an agent's word."""
