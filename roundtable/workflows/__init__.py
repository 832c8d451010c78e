"""The kinds of run: pipeline, debate, team and table."""
