"""The interface that every kind of sandbox implements."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from roundtable.sandbox.config import Access, SandboxConfig

OUT_OF_MEMORY = "roundtable: the sandbox ran out of memory"  # how the line on stderr begins


class SandboxSession(Protocol):
    """An open sandbox, in which programs can be run one after another."""

    @property
    def table_url(self) -> str | None:
        """The URL at which programs inside reach the gateway, or None if `Access.table` is not set."""

    @property
    def ran_out_of_memory(self) -> bool:
        """Whether the program that was run last hit the sandbox's memory limit."""

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that a program inside has when `run` is given `env`."""

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        on_stdout: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None],
        check: Callable[[], None],
        stdin: bytes | int = b"",
        hold: Sequence[int] = (),
    ) -> int:
        """Run a program and return its exit status. The arguments are those of `run_program`.

        Only the writable paths persist from one call to the next.
        """


class SandboxBackend(Protocol):
    """The two functions that each backend module (`container`, `bubblewrap`, `host`) provides."""

    def require_ready(self, sandbox: SandboxConfig) -> None: ...

    def opened(self, sandbox: SandboxConfig, access: Access) -> AbstractContextManager[SandboxSession]: ...
