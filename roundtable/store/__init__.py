"""The store: one SQLite file, with a single `writer` of idempotent commands and any number of readers."""
