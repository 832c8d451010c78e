"""Asking an installed program about itself."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from roundtable_supervisor.programs import run_program

PATIENCE_S = 30


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""
    installed: bool | None = None
    version: str | None = None
    logged_in: bool | None = None  # None: there is no telling without a paid call


class Said(NamedTuple):
    status: int | None  # None if it did not end
    stdout: str
    stderr: str

    @property
    def first_line(self) -> str:
        return (self.stdout or self.stderr).partition("\n")[0][:200]


def probe(argv: Sequence[str], env: Mapping[str, str]) -> Said:
    out, err, deadline = bytearray(), bytearray(), time.monotonic() + PATIENCE_S

    def check() -> None:
        if time.monotonic() > deadline or len(out) + len(err) > 2**20:
            raise TimeoutError

    with tempfile.TemporaryDirectory(prefix="roundtable-", ignore_cleanup_errors=True) as nowhere:
        try:
            status = run_program(
                argv, cwd=Path(nowhere), env=env, on_stdout=out.extend, on_stderr=err.extend, check=check
            )
        except TimeoutError:
            return Said(None, "", f"no answer to `{' '.join(argv[1:])}` within {PATIENCE_S} s")
    return Said(status, out.decode(errors="replace").strip(), err.decode(errors="replace").strip())
