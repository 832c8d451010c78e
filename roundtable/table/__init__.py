"""The shared table, where agents coordinate: claims, sessions, tasks, turns and memory."""
