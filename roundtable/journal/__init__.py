"""A run is a plain function over a journal of steps: when it runs again, finished steps are read back."""
