"""Model calls. A run asks through `client.AgentClient`, and the agent's own process answers in `seat`."""
