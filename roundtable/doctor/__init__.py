"""Checks what is installed and what a repository needs, and sets up logins and starter files."""
