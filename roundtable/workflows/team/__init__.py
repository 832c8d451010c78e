"""A table run with seats: a chair plans, implementers work side by side, and reviewers vote."""
