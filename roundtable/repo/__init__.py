"""What an agent may read of a root: its files, their lines, their symbols and their imports."""

from roundtable.repo.searching import names_matching

__all__ = ["names_matching"]
