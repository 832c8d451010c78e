"""A table run without a team: it schedules turns, and ends when its tasks are done."""
