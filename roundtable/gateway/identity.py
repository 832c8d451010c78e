"""A bridge's end of its session: a name that no other has, and the request that keeps it alive."""

import asyncio
import contextlib
import os
import re
import secrets
from typing import Any

import httpx

from roundtable.core.errors import RoundtableError
from roundtable.core.text import well_formed
from roundtable.gateway.discovery import Absent, GatewayFinder
from roundtable.gateway.names import SESSION_HEADER, SESSION_PATH


class Identity:
    def __init__(self, finder: GatewayFinder, client_info: Any) -> None:
        """Named after the harness, as that introduces itself."""
        name = client_info.get("name") if isinstance(client_info, dict) else None
        self._adapter = re.sub(r"[^a-z0-9]+", "-", str(name or "").lower())[:30].strip("-") or "mcp"
        self._finder = finder
        self.headers = {SESSION_HEADER: f"{self._adapter}-{secrets.token_hex(4)}"}
        self._is_known = asyncio.Event()
        self._staying = asyncio.create_task(self._stay())

    async def wait_until_known(self) -> None:
        """So that the first claim has a session. If there is no gateway, the call itself says so."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._is_known.wait(), 10)

    async def leave(self) -> None:
        with contextlib.suppress(Absent, RoundtableError, httpx.TransportError):
            url, client = self._finder.find(or_start=False)
            await client.delete(httpx.URL(url).join(SESSION_PATH), headers=self.headers, timeout=5)
        self._staying.cancel()

    async def _stay(self) -> None:
        pid = os.getpid() if self._finder.follows_a_root else None  # another machine's would mislead
        arrival = {"adapter": self._adapter, "cwd": well_formed(os.path.realpath(".")), "pid": pid}
        while True:
            pause_s = 0.25
            try:
                url, client = self._finder.find()
                async with client.stream(
                    "POST", httpx.URL(url).join(SESSION_PATH), json=arrival, headers=self.headers
                ) as response:
                    self._is_known.set()
                    pause_s = pause_s if response.is_success else 10
                    async for _ in response.aiter_raw():
                        pass
            except (Absent, httpx.TransportError):
                pass
            except RoundtableError:  # it could not be started
                pause_s = 10
            await asyncio.sleep(pause_s)
