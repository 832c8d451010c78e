"""Proposals, their gates and the merge queue. Start at `lander.Lander.land`, which is one whole landing."""
