"""Proposals, their gates and the merge queue. `lander.Lander.land` is a whole landing, on one screen."""
