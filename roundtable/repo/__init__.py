"""Read access to a project for agents: its files, their lines, their symbols and their imports."""

from roundtable.repo.search import names_matching

__all__ = ["names_matching"]
