"""How a bridge finds its root's gateway: from the owner's note, so never another project's by its port."""

import asyncio
import os
import ssl
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import NamedTuple

import httpx

from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.text import keep_end
from roundtable.gateway.names import ROOT_HEADER, mark_of
from roundtable.store.tokens import TOKEN_VARIABLE
from roundtable.workflows.debate import nesting
from roundtable_supervisor import procfs
from roundtable_supervisor.locks import share_lock

STARTING_S = 60.0


class Absent(Exception):
    """The gateway does not answer, and may be back."""

    def __init__(self, why: str, is_coming: bool = True) -> None:
        super().__init__(why)
        self.is_coming = is_coming


class Gateway(NamedTuple):
    url: str
    client: httpx.AsyncClient


class GatewayFinder:
    def __init__(self, root: Root, env: Mapping[str, str], url: str | None, *, autostart: bool) -> None:
        self._root, self._env, self._url = root, env, url and _checked(url)
        # A debater's own MCP servers run in its snapshot, where a supervisor would be of no use.
        self._autostart = autostart and not nesting.is_inside_a_debate(env)
        self.follows_a_root = url is None
        self._started: subprocess.Popen[bytes] | None = None
        self._log = root.folder.path / "start.log"
        self._gateways: dict[tuple[str, str | None], Gateway] = {}
        if self._autostart:
            root.create()
        # While it is held, a supervisor that was started on demand stays.
        is_there = self.follows_a_root and root.folder.path.is_dir()
        self._lock = share_lock(root.bridges_lock) if is_there else None
        self._served_by: int | None = None  # a pid

    def find(self, *, or_start: bool = True) -> Gateway:
        if self._url:
            return self._at(self._url, None)
        owner = self._root.folder.owner()
        if owner and owner.url:
            self._served_by = owner.pid
            return self._at(owner.url, owner.certificate)
        if is_coming := or_start and self._autostart and not (owner and owner.resident):
            self._start()
        if owner:
            raise Absent(f"{self._root.path} is held by {owner}, which serves no HTTP", is_coming)
        raise Absent(f"no gateway is running for {self._root.path}", is_coming)

    async def require_a_gateway(self) -> None:
        """So that a harness shows this server as failed, and why, and not as one whose every call fails."""
        give_up_at = time.monotonic() + STARTING_S
        while True:
            try:
                url, client = self.find()
                await client.get(httpx.URL(url).join("/healthz"), timeout=10)
                return
            except httpx.TransportError as error:
                absent = Absent(f"cannot reach {url}: {error or type(error).__name__}", self.follows_a_root)
            except Absent as error:
                absent = error
            if not absent.is_coming or time.monotonic() > give_up_at:
                raise RoundtableError(f"{absent}. Run `roundtable start` there, or add --autostart")
            await asyncio.sleep(0.05)

    def _start(self) -> None:
        if self._started and self._started.poll() is None:
            return
        if self._lock is not None and not os.fstat(self._lock).st_nlink:  # deleted, as by `git clean -x`
            if self._served_by and procfs.command_line(self._served_by):
                return  # it is leaving, and would take a successor's sockets along
            os.close(self._lock)
            self._root.create()
            self._lock, self._started = share_lock(self._root.bridges_lock), None
        failed, self._started = self._started and self._started.returncode > 0, None
        if failed and not self._root.folder.owner():  # with an owner, it only lost to another bridge's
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
            if self.follows_a_root:
                headers[ROOT_HEADER] = mark_of(self._root.path)
            client = httpx.AsyncClient(
                headers=httpx.Headers(headers, encoding="utf-8"),
                verify=_trust(certificate) if url.startswith("https") else False,
                trust_env=False,  # a proxy must not see the token
                timeout=httpx.Timeout(60, connect=10),  # a stream that waits is pinged every 15 s
                limits=httpx.Limits(max_connections=None),
            )
            self._gateways[url, certificate] = Gateway(url, client)
        return self._gateways[url, certificate]


def _trust(certificate: str | None) -> ssl.SSLContext:
    """Our own root's gateway is known by its very certificate, whatever names that holds."""
    context = ssl.create_default_context(cafile=certificate)
    if certificate:
        context.check_hostname = False
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _checked(url: str) -> str:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise ConfigError("--url must be a full address, such as http://127.0.0.1:7117/mcp")
    return str(parsed.copy_with(path="/mcp") if parsed.path == "/" else parsed)
