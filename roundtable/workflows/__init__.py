"""The kinds of run. `registry` lists them, and `base` holds what they share."""
