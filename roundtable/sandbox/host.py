"""No sandbox: the job runs as the user, and sees all that the user sees."""

import contextlib
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from roundtable.sandbox.config import Access, SandboxConfig
from roundtable.sandbox.connections import lead_to, serving
from roundtable.sandbox.session import SandboxSession
from roundtable_supervisor.programs import run_program


@dataclass(frozen=True)
class _Host:
    table_url: str | None = None
    run = staticmethod(run_program)


def require_ready(sandbox: SandboxConfig) -> None:
    """The host needs nothing."""


@contextlib.contextmanager
def opened(sandbox: SandboxConfig, access: Access) -> Iterator[SandboxSession]:
    if not access.table:
        yield _Host()
        return
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with serving({listener: partial(lead_to, access.table)}):
        yield _Host(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
