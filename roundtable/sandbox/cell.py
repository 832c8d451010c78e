"""Which sandbox a job runs in, and what that job may reach. Both travel with the job."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

Kind = Literal["container", "bubblewrap", "host"]


class Cell(BaseModel):
    """The `sandbox` settings, with their defaults filled in."""

    kind: Kind = "host"


@dataclass(frozen=True)
class Access:
    """Paths are the same inside as outside."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hosts: tuple[str, ...] = ()  # beside allow_hosts: the job's own provider
    table: Path | None = None  # the gateway's socket for seats
