"""One SQLite file: a single `writer` of idempotent commands, and any number of read-only readers."""
