"""Telling the user that a run has ended, is waiting for them or has paused."""
