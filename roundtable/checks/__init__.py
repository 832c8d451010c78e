"""Running set-up, tests and experiments. Their results decide what passes, whatever an agent reports."""
