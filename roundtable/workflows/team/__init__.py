"""A team: a chair splits a goal into tasks, implementers work on them side by side, and reviewers vote."""
