"""Running set-up, tests and experiments. These runs decide what passes; an agent's claim never does."""
