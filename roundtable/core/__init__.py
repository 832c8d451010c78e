"""Small utilities that every other package may use: errors, text, secrets, globs, paths and templates."""
