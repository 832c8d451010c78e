"""The result of cleaning up after a run."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Cleaned:
    """The workspaces that were removed, and the refs under which their uncommitted edits were saved."""

    removed: list[Path] = field(default_factory=list)
    saved: list[str] = field(default_factory=list)
