"""The rows of tests/checks/test_cheats.py: for each runner, a project, its cheats and its honest changes."""
