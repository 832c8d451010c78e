"""The typed read model of the store, which every front end shows."""
