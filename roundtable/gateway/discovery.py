"""How a bridge finds its project's gateway, and starts one if asked to.

The address comes from the project's owner lock, never from a fixed port that another project may use.
"""

import asyncio
import contextlib
import os
import socket
import ssl
import subprocess
import sys
from collections.abc import Mapping
from typing import NamedTuple

import httpx

from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.text import keep_end
from roundtable.gateway.names import KEY_HEADER, ROOT_HEADER, root_digest
from roundtable.store.tokens import TOKEN_VARIABLE
from roundtable.workflows.debate import nesting
from roundtable_supervisor import processes
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.locks import share_lock

STARTING_S = 60.0
# With these, the kernel notices within a minute that the gateway's machine has gone. A timeout on reading
# would also run out in a freeze, and a bridge that hangs up loses its session.
_TCP_KEEPALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 3}.items()
        if hasattr(socket, name)  # they differ between systems
    ),
]


class GatewayUnavailable(Exception):
    """The gateway does not answer. `may_return` says whether it is worth waiting for."""

    def __init__(self, why: str, may_return: bool = True) -> None:
        super().__init__(why)
        self.may_return = may_return


class Gateway(NamedTuple):
    """A gateway's URL, and an HTTP client that is configured for it."""

    url: str
    client: httpx.AsyncClient


class GatewayFinder:
    """Finds the gateway at `url` or else the project's own, which it starts if `autostart` is set."""

    def __init__(self, root: Root, env: Mapping[str, str], url: str | None, *, autostart: bool) -> None:
        self._root, self._env, self._url = root, env, url and _validated_url(url)
        # A debater's own MCP servers run in its snapshot, where a supervisor would be of no use.
        self._autostart = autostart and not nesting.is_inside_a_debate(env)
        self.uses_project_gateway = url is None
        self._started: subprocess.Popen[bytes] | None = None
        self._log = root.folder.path / "start.log"
        self._gateways: dict[tuple[str, str | None], Gateway] = {}
        if self._autostart:
            root.create()
        # A supervisor that was started on demand keeps running while any bridge holds this lock.
        is_there = self.uses_project_gateway and root.folder.path.is_dir()
        self._lock = share_lock(root.bridges_lock) if is_there else None
        self._served_by: int | None = None  # a pid

    def find(self, *, or_start: bool = True) -> Gateway:
        """Return the current gateway, or raise `GatewayUnavailable`.

        With `or_start` and autostart, a missing gateway is started first, so that a later call finds it.
        """
        if self._url:
            return self._at(self._url, None)
        owner = self._root.folder.owner()
        if owner and owner.url:
            self._served_by = owner.pid
            return self._at(owner.url, owner.certificate)
        if may_return := or_start and self._autostart and not (owner and owner.resident):
            self._start()
        if owner:
            raise GatewayUnavailable(
                f"{self._root.path} is held by {owner}, which serves no HTTP", may_return
            )
        raise GatewayUnavailable(f"no gateway is running for {self._root.path}", may_return)

    def key_header(self) -> dict[str, str]:
        """Return the header that shows the project's own gateway that this bridge is the user's."""
        if self.uses_project_gateway:
            with contextlib.suppress(OSError):  # another user's gateway, or that of an earlier release
                return {KEY_HEADER: self._root.bridges_key.read_bytes().hex()}
        return {}

    async def require_gateway(self) -> None:
        """Wait until a gateway answers, or raise a `RoundtableError` that says why none does.

        A harness then shows this server as failed, with the reason, instead of failing at every call.
        """
        give_up_at = awake_time() + STARTING_S
        while True:
            try:
                url, client = self.find()
                await client.get(httpx.URL(url).join("/healthz"), timeout=10)
                return
            except httpx.TransportError as error:
                absent = GatewayUnavailable(
                    f"cannot reach {url}: {error or type(error).__name__}", self.uses_project_gateway
                )
            except GatewayUnavailable as error:
                absent = error
            if not absent.may_return or awake_time() > give_up_at:
                raise RoundtableError(f"{absent}. Run `roundtable start` there, or add --autostart")
            await asyncio.sleep(0.05)

    def _start(self) -> None:
        """Launch `roundtable start --on-demand` in the background, unless that is already under way."""
        if self._started and self._started.poll() is None:
            return
        if self._lock is not None and not os.fstat(self._lock).st_nlink:  # deleted, as by `git clean -x`
            if self._served_by and processes.command_line(self._served_by):
                return  # the old supervisor is exiting, and would delete a new one's sockets
            os.close(self._lock)
            self._root.create()
            self._lock, self._started = share_lock(self._root.bridges_lock), None
        failed, self._started = self._started and self._started.returncode > 0, None
        if failed and not self._root.folder.owner():  # if there is an owner, another bridge started it
            why = keep_end(self._log.read_text(errors="replace"), 1000).strip()
            raise RoundtableError(f"`roundtable start` failed: {why.rpartition('error: ')[2]}")
        with self._log.open("ab") as log:
            self._started = subprocess.Popen(
                [sys.executable, "-Pm", "roundtable", "start", "--on-demand", "--root", self._root.path],
                cwd=self._root.path,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # debates and other bridges may need it after this one
            )

    def _at(self, url: str, certificate: str | None) -> Gateway:
        if (url, certificate) not in self._gateways:
            headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
            if token := self._env.get(TOKEN_VARIABLE):
                headers["authorization"] = f"Bearer {token.strip()}"
            if self.uses_project_gateway:
                headers[ROOT_HEADER] = root_digest(self._root.path)
            client = httpx.AsyncClient(
                headers=httpx.Headers(headers, encoding="utf-8"),
                trust_env=False,  # a proxy must not see the token
                timeout=httpx.Timeout(None, connect=10),
                transport=httpx.AsyncHTTPTransport(
                    verify=_tls_context(certificate) if url.startswith("https") else False,
                    trust_env=False,
                    limits=httpx.Limits(max_connections=None),
                    socket_options=_TCP_KEEPALIVE,
                ),
            )
            self._gateways[url, certificate] = Gateway(url, client)
        return self._gateways[url, certificate]


def _tls_context(certificate: str | None) -> ssl.SSLContext:
    """Return a TLS context. Given a certificate, it trusts only that one, whatever names it holds."""
    context = ssl.create_default_context(cafile=certificate)
    if certificate:
        context.check_hostname = False
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _validated_url(url: str) -> str:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise ConfigError("--url must be a full address, such as http://127.0.0.1:7117/mcp")
    return str(parsed.copy_with(path="/mcp") if parsed.path == "/" else parsed)
