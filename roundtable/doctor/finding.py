"""The result of one of `doctor`'s checks."""

from dataclasses import dataclass
from typing import Literal, Self

from roundtable.core.errors import RoundtableError


@dataclass(frozen=True)
class Finding:
    """One line of `doctor`'s report. The field names are the keys of its JSON output."""

    name: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""
    installed: bool | None = None
    version: str | None = None
    logged_in: bool | None = None  # None if it does not apply, or if only a paid call could tell

    @classmethod
    def from_error(cls, name: str, error: Exception) -> Self:
        """Return the finding that reports an error as a problem, with the error's fix if it has one."""
        if isinstance(error, RoundtableError):
            return cls(name, "problem", error.cause, error.fix)
        return cls(name, "problem", str(error))
