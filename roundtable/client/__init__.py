"""Connecting to the store's supervisor, or becoming it, and the actions that a user can take."""
