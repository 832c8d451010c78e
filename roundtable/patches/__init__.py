"""Patches as text and bytes: reading a diff, applying it, merging it, and what it touches."""
