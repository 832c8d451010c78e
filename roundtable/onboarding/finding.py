"""One line of what `doctor` reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""
    installed: bool | None = None
    version: str | None = None
    logged_in: bool | None = None  # None: there is no telling without a paid call
