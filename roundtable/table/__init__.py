"""The shared table: claims, sessions, tasks, turns and memory. `tick` is one cycle of a table run."""
