"""The result of one of `doctor`'s checks."""

from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Finding:
    """One line of `doctor`'s report. The field names are the keys of its JSON output."""

    name: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""
    installed: bool | None = None
    version: str | None = None
    logged_in: bool | None = None  # None if only a paid call could tell

    @classmethod
    def from_error(cls, name: str, error: Exception) -> Self:
        """Return the finding for an error.

        A message of the form "CAUSE; FIX" is laid out as those two parts, and any other is shown whole.
        """
        problem, _, fix = str(error).partition("; ")
        return cls(name, "problem", problem, fix)
