"""The `host` backend, which is no sandbox: the job runs as the user and sees all that the user sees."""

import contextlib
import socket
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from roundtable.sandbox.config import Access, SandboxConfig
from roundtable.sandbox.connections import forward_to_socket, serving
from roundtable.sandbox.session import SandboxSession
from roundtable_supervisor.programs import run_program


@dataclass(frozen=True)
class _HostSession:
    table_url: str | None = None
    ran_out_of_memory = False  # there is no limit to reach
    run = staticmethod(run_program)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        return dict(env)


def require_ready(sandbox: SandboxConfig) -> None:
    """Do nothing, because the host is always ready."""


@contextlib.contextmanager
def opened(sandbox: SandboxConfig, access: Access) -> Iterator[SandboxSession]:
    """Open a session on the host. If the job uses the gateway, a loopback port is forwarded to it."""
    if not access.table:
        yield _HostSession()
        return
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with serving(listener, partial(forward_to_socket, access.table)):
        yield _HostSession(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
