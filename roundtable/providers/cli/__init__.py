"""The agent CLIs. Each has a module of its own name, whose `CLI` is a subclass of `base.AgentCli`."""
