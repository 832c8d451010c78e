"""An example kind of run, which asks each agent of a root the same question once."""
