"""What every kind of sandbox offers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from roundtable.sandbox.config import Access, SandboxConfig

OUT_OF_MEMORY = "roundtable: the sandbox ran out of memory"  # how the line on stderr begins


class SandboxSession(Protocol):
    @property
    def table_url(self) -> str | None:
        """Works from inside, and leads to `Access.table`."""

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        on_stdout: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None],
        check: Callable[[], None],
        stdin: bytes = b"",
        hold: Sequence[int] = (),
    ) -> int:
        """As `run_program` does. Nothing lasts from one call to the next but the writable paths."""


class SandboxBackend(Protocol):
    """Each backend is a module with these two functions."""

    def require_ready(self, sandbox: SandboxConfig) -> None: ...

    def opened(self, sandbox: SandboxConfig, access: Access) -> AbstractContextManager[SandboxSession]: ...
