"""One line of what `doctor` reports."""

from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""
    installed: bool | None = None
    version: str | None = None
    logged_in: bool | None = None  # None: there is no telling without a paid call

    @classmethod
    def of_a_problem(cls, name: str, error: Exception) -> Self:
        """Our messages give the cause, a semicolon, and the fix."""
        problem, _, fix = str(error).partition("; ")
        return cls(name, "problem", problem, fix)
