"""The terminal UI. It follows the store's events, and acts through the same calls as the commands."""
