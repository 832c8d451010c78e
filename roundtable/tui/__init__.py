"""The terminal UI. It follows the store's events, and steers through the same calls as any command."""
